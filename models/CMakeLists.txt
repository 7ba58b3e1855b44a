mpk_mlir_library(MpkModels
  SOURCES Checkpoint.cpp Config.cpp Decoder.cpp Mixture.cpp Models.cpp Quantization.cpp Rotary.cpp
          Unsupported.cpp Windows.cpp
  LINKS MpkFormats MpkGraphDialect MpkQuant MpkSupport)
