mpk_mlir_library(MpkJsonGraph SOURCES JsonFunction.cpp Reader.cpp Writer.cpp
                 LINKS MpkFormats MpkGraphPasses MpkSupport)
