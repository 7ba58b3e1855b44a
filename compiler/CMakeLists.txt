add_subdirectory(json)
add_subdirectory(codegen)
mpk_mlir_library(MpkCompiler SOURCES Compilation.cpp
                 LINKS MpkCodegen MpkJsonGraph MpkModels MpkPasses)
