# What `pip install .` builds with. pip cannot install these, so all that is missing is named at
# once, before CMake stops at the first with less to say.
set(CMAKE_C_COMPILER clang-22 CACHE STRING "")
set(CMAKE_CXX_COMPILER clang++-22 CACHE STRING "")

set(missing "")

# mpk_require(package program|file name [hint...])
function(mpk_require package kind name)
  cmake_language(CALL find_${kind} found ${name} NO_CACHE HINTS ${ARGN})
  if(NOT found)
    set(missing "${missing}  ${package} (no ${name})\n" PARENT_SCOPE)
  endif()
endfunction()

# pip has put NVIDIA's packages among the build's requirements.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as c; print(c.__path__[0])"
                OUTPUT_VARIABLE packaged OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(packaged)
  # Each build has them in a new place.
  foreach(found INCLUDE_DIR LIBRARY_DIR NVVM_INCLUDE_DIR)
    unset(MPK_CUDA_${found} CACHE)
  endforeach()
  set(MPK_CUDA_ROOT ${packaged} CACHE PATH "" FORCE)
endif()

list(TRANSFORM CMAKE_PREFIX_PATH APPEND /include OUTPUT_VARIABLE includes)
list(APPEND includes /usr/include /usr/local/include)
mpk_require(clang-22 program clang++-22)
mpk_require(lld-22 program ld.lld /usr/lib/llvm-22/bin)
mpk_require(mlir-22-tools program mlir-tblgen /usr/lib/llvm-22/bin)
mpk_require(libmlir-22-dev file MLIRConfig.cmake ${MLIR_DIR} /usr/lib/llvm-22/lib/cmake/mlir)
mpk_require(libcli11-dev file CLI/CLI.hpp ${includes})
mpk_require(libfmt-dev file fmt/format.h ${includes})
mpk_require(libonig-dev file oniguruma.h ${includes})
mpk_require(libprotozero-dev file protozero/pbf_reader.hpp ${includes})
mpk_require(libutf8proc-dev file utf8proc.h ${includes})
mpk_require(libxxhash-dev file xxhash.h ${includes})
mpk_require(libzstd-dev file zstd.h ${includes})
mpk_require(nlohmann-json3-dev file nlohmann/json.hpp ${includes})
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig as s; print(s.get_path('include'))"
                OUTPUT_VARIABLE python_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
mpk_require(python3-dev file Python.h ${python_headers})
mpk_require("the CUDA 13 headers" file nvrtc.h
            ${MPK_CUDA_ROOT}/include $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(missing)
  message(FATAL_ERROR "mpkc cannot be built without:\n${missing}"
                      "Install those Debian packages, as tools/setup does, and run pip again. "
                      "A wheel needs none of them.")
endif()
