mpk_library(MpkCompilerApi SOURCES CompilerCalls.cpp LINKS MpkCompiler MpkRuntimeApi)
target_include_directories(MpkCompilerApi PUBLIC include)

# The C API, with LLVM hidden inside it.
set(empty ${PROJECT_BINARY_DIR}/generated/Empty.cpp)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
file(CONFIGURE OUTPUT ${empty} CONTENT "")
add_library(mpk SHARED ${empty})
target_link_libraries(mpk PRIVATE MpkCompilerApi)
target_link_options(mpk PRIVATE "LINKER:--undefined-glob=mpk_*,--version-script=${exports},-z,defs")
target_include_directories(mpk INTERFACE include ${PROJECT_SOURCE_DIR}/runtime/api/include)
set_target_properties(mpk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                                     LINK_DEPENDS ${exports})
