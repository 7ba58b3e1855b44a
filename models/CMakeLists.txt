find_library(MPK_ONIGURUMA_LIBRARY onig REQUIRED)

mpk_mlir_library(MpkModels
  SOURCES Checkpoint.cpp Config.cpp Decoder.cpp Models.cpp ModulePattern.cpp Names.cpp
          Quantization.cpp Recipe.cpp Rotary.cpp Unsupported.cpp Windows.cpp
          blocks/Attention.cpp blocks/Experts.cpp blocks/Mlp.cpp blocks/Scope.cpp
  LINKS MpkFormats MpkGraphDialect MpkQuant MpkSupport ${MPK_ONIGURUMA_LIBRARY})
