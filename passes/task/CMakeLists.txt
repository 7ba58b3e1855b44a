mpk_mlir_library(MpkTaskPasses
  SOURCES Connect.cpp Lowering.cpp MergeEvents.cpp Ordering.cpp Place.cpp PlanMemory.cpp
          PrintRegions.cpp ProgramReader.cpp ProgramWriter.cpp Rotary.cpp Tile.cpp Tuning.cpp
          Verify.cpp
  LINKS MpkPassDeclarations MpkTasks)
