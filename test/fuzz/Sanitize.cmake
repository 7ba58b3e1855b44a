# The flags of MPK_SANITIZE. They are chosen for the speed of the build, which CI makes from nothing.

set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
# LLVM is built without the type information that the vptr check reads.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(
  ${sanitizers} -gline-tables-only -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp
  -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_LIST_DIR}/uncovered.txt
  # A precompiled header must agree on these with every file that uses it.
  -fPIC -fno-math-errno)
add_link_options(${sanitizers})

# Halves the time of each file.
function(mpk_share_precompiled_header folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(other ${target} PRECOMPILE_HEADERS_REUSE_FROM)
    if(target MATCHES "^Mpk|Test$|Fuzzer$" AND type MATCHES "STATIC_LIBRARY|EXECUTABLE" AND NOT other)
      target_precompile_headers(${target} REUSE_FROM MpkCommonHeaders)
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    mpk_share_precompiled_header(${inner})
  endforeach()
endfunction()

set(anchor ${PROJECT_BINARY_DIR}/generated/CommonHeaders.cpp)
file(CONFIGURE OUTPUT ${anchor} CONTENT "")
add_library(MpkCommonHeaders OBJECT ${anchor})
target_compile_definitions(MpkCommonHeaders PRIVATE FMT_SHARED)
target_compile_options(MpkCommonHeaders PRIVATE -Xclang -fno-pch-timestamp)
target_precompile_headers(MpkCommonHeaders PRIVATE
  <algorithm> <condition_variable> <filesystem> <functional> <map> <random> <ranges> <set> <span>
  <thread> <variant> <fmt/format.h> <nlohmann/json.hpp>)
cmake_language(DEFER CALL mpk_share_precompiled_header ${PROJECT_SOURCE_DIR})
