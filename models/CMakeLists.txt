# The archive is preferred, so that mpkc runs on a machine without the library.
find_library(MPK_PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 REQUIRED)

mpk_mlir_library(MpkModels
  SOURCES Checkpoint.cpp Config.cpp Decoder.cpp Models.cpp ModulePattern.cpp Names.cpp
          Quantization.cpp Recipe.cpp Rotary.cpp Unsupported.cpp Windows.cpp
          blocks/Attention.cpp blocks/Experts.cpp blocks/Mlp.cpp blocks/Scope.cpp
  LINKS MpkFormats MpkGraphDialect MpkQuant MpkSupport ${MPK_PCRE2_LIBRARY})
