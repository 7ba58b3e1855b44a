mpk_mlir_library(MpkDecoderRecognition
  SOURCES AttentionPattern.cpp CausalMask.cpp Lifting.cpp Probe.cpp Recognition.cpp RotaryPattern.cpp
          RowPatterns.cpp
  LINKS MpkGraphPasses MpkOnnx)
