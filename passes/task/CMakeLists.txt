mpk_mlir_library(MpkTaskPasses
  SOURCES AttentionTuning.cpp Connect.cpp DecoderGenerics.cpp DecoderWeights.cpp ExpertsTuning.cpp
          GenericLowering.cpp GenericTuning.cpp KernelFusion.cpp LinearTuning.cpp Lowering.cpp
          MergeEvents.cpp ModelLowering.cpp OptionAttributes.cpp Ordering.cpp Place.cpp
          PlanMemory.cpp PrintRegions.cpp
          ProgramReader.cpp ProgramWriter.cpp Rotary.cpp SharedMemory.cpp Tile.cpp Verify.cpp
  LINKS MpkGraphPasses MpkPassDeclarations MpkTasks)
mpk_add_folder(MpkTaskPasses ops)
