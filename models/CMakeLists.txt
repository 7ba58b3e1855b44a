mpk_mlir_library(MpkModels
  SOURCES Checkpoint.cpp Config.cpp Decoder.cpp Models.cpp Rotary.cpp Unsupported.cpp
  LINKS MpkFormats MpkGraphDialect MpkSupport)
