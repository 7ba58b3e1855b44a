mpk_mlir_library(MpkDecoderRecognition
  SOURCES Activations.cpp AttentionPattern.cpp Caches.cpp CausalMask.cpp Lifting.cpp Logits.cpp
          Probe.cpp Recognition.cpp Roles.cpp RotaryPattern.cpp Rounding.cpp RowPatterns.cpp
  LINKS MpkGraphPasses MpkOnnx)
