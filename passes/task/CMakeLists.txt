mpk_mlir_library(MpkTaskPasses
  SOURCES AttentionTuning.cpp Connect.cpp DecoderGenerics.cpp DecoderWeights.cpp ExpertsTuning.cpp
          GenericLowering.cpp GenericTuning.cpp KernelFusion.cpp LinearTuning.cpp Lowering.cpp
          MergeEvents.cpp ModelLowering.cpp OptionAttributes.cpp Ordering.cpp Place.cpp
          PlanMemory.cpp PrintRegions.cpp
          ProgramReader.cpp ProgramWriter.cpp Rotary.cpp SharedMemory.cpp Tile.cpp Verify.cpp
          ops/Attention.cpp ops/Custom.cpp ops/Exchange.cpp ops/Norm.cpp ops/Output.cpp
          ops/Pointwise.cpp ops/Products.cpp
  LINKS MpkGraphPasses MpkPassDeclarations MpkTasks)
