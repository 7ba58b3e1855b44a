add_subdirectory(json)
add_subdirectory(codegen)
mpk_mlir_library(MpkCompiler SOURCES BuildId.cpp Compilation.cpp DiskCache.cpp Jit.cpp ModelFiles.cpp
                 LINKS MpkCodegen MpkJsonGraph MpkModels MpkPasses)
add_subdirectory(api)
