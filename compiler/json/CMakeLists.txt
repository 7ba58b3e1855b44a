mpk_mlir_library(MpkJsonGraph SOURCES Reader.cpp Writer.cpp
                 LINKS MpkFormats MpkGraphPasses MpkSupport)
