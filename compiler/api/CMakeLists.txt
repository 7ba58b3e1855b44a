mpk_library(MpkCompilerApi SOURCES CompilerCalls.cpp OptionCalls.cpp SourceCalls.cpp
            LINKS MpkCompiler MpkRuntimeApi)
target_include_directories(MpkCompilerApi PUBLIC include)

# The C API, with LLVM hidden inside it.
mpk_shared_library(mpk MpkCompilerApi MpkRuntimeApi)
