# Precompiled headers. Most of the time that a source takes, to compile or to lint, goes into the
# headers of its libraries.

# A precompiled header must agree on these with every file that uses it.
add_compile_options(-fPIC -fno-math-errno)

# mpk_precompiled_header(name [HEADERS ...] [LINKS ...]): the common headers, and those that are named.
function(mpk_precompiled_header name)
  cmake_parse_arguments(ARG "" "" "HEADERS;LINKS" ${ARGN})
  add_library(${name} OBJECT ${MPK_EMPTY_SOURCE})
  target_link_libraries(${name} PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${ARG_LINKS})
  target_compile_options(${name} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  target_precompile_headers(${name} PRIVATE
    <algorithm> <cmath> <condition_variable> <deque> <filesystem> <functional> <map> <numeric>
    <random> <ranges> <set> <span> <thread> <variant> <fmt/format.h> <nlohmann/json.hpp>
    ${ARG_HEADERS})
endfunction()

# The runtime's build with GCC has none, so that its test finds an include that is missing.
if(has_clang)
  mpk_precompiled_header(MpkCommonHeaders)
endif()

function(mpk_use_precompiled_header target header)
  if(has_clang)
    set_target_properties(${target} PROPERTIES PRECOMPILE_HEADERS_REUSE_FROM ${header})
    add_dependencies(${target} ${header})
  endif()
endfunction()
