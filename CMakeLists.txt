cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  include(tools/python/Prerequisites.cmake)
endif()
project(mpkc VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Compiles a model into one verified, persistent CUDA kernel, and runs it")
include(CMakeDependentOption)
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Libraries, under the prefix")
include(GNUInstallDirs)

set(has_clang OFF)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
  set(has_clang ON)
endif()
option(MPK_BUILD_COMPILER "Build the compiler and the tools, which need LLVM 22" ON)
cmake_dependent_option(MPK_VIRTUAL_GPU "Build the virtual GPU, which needs clang 22" ${has_clang}
                       "NOT MPK_BUILD_COMPILER" ON)
cmake_dependent_option(MPK_BUILD_TESTS "Build the tests" ON MPK_BUILD_COMPILER OFF)
option(MPK_WERROR "Treat warnings as errors" OFF)
option(MPK_SANITIZE "Build with ASan and UBSan, and add the fuzz targets" OFF)
set(MPK_CUDA_ROOT "" CACHE PATH "Folder whose include/ has cuda.h and nvrtc.h")
if(MPK_VIRTUAL_GPU AND NOT has_clang)
  message(FATAL_ERROR "mpkc needs clang 22, which tools/setup installs and chooses. "
                      "With -DMPK_BUILD_COMPILER=OFF, the runtime alone also builds with GCC 12.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections -ffp-contract=off
                    $<$<BOOL:${MPK_WERROR}>:-Werror>)
add_link_options($<$<BOOL:${MPK_BUILD_COMPILER}>:-fuse-ld=lld> -Wl,--gc-sections -Wl,--build-id)
if(MPK_SANITIZE)
  include(test/fuzz/Sanitize.cmake)
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(MPK_CUDA_INCLUDE_DIR cuda.h REQUIRED
          HINTS ${MPK_CUDA_ROOT} ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_library(MPK_ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
if(MPK_BUILD_COMPILER)
  # So that what is built finds this NVRTC when it runs.
  find_path(MPK_CUDA_LIBRARY_DIR libnvrtc.so.13 REQUIRED HINTS ${MPK_CUDA_INCLUDE_DIR}/..
            PATH_SUFFIXES lib64 lib)
  set(CMAKE_BUILD_RPATH ${MPK_CUDA_LIBRARY_DIR})
endif()

set(MPK_EMPTY_SOURCE ${PROJECT_BINARY_DIR}/generated/Empty.cpp)
file(CONFIGURE OUTPUT ${MPK_EMPTY_SOURCE} CONTENT "")
include(tools/Precompiled.cmake)

# Top-level folders that each folder's libraries may link, besides their own.
set(MPK_MAY_USE_runtime "")
set(MPK_MAY_USE_ir runtime)
set(MPK_MAY_USE_passes ir runtime)
set(MPK_MAY_USE_models ir runtime)
set(MPK_MAY_USE_compiler ir passes models runtime)
set(MPK_MAY_USE_tools ir passes models compiler runtime)
set(MPK_MAY_USE_test ir passes models compiler runtime tools)

# mpk_library(name SOURCES ... LINKS ...): a static library that keeps to the table above, in
# what it links and in what its sources include.
function(mpk_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" layer ${folder})
  set(visible ${layer} support ${MPK_MAY_USE_${layer}})
  foreach(link IN LISTS ARG_LINKS)
    if(TARGET ${link})
      get_target_property(used ${link} MPK_LAYER)
      if(used AND NOT used IN_LIST visible)
        message(FATAL_ERROR "${name} is in ${layer}/, which may not use ${link} of ${used}/")
      endif()
    endif()
  endforeach()

  # The include root holds links to the permitted folders alone.
  set(root ${PROJECT_BINARY_DIR}/include/${layer})
  file(MAKE_DIRECTORY ${root})
  foreach(other IN LISTS visible)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${other} ${root}/${other} SYMBOLIC)
  endforeach()

  add_library(${name} STATIC ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES MPK_LAYER ${layer})
  target_include_directories(${name} PRIVATE ${root} INTERFACE ${root})
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  mpk_use_precompiled_header(${name} MpkCommonHeaders)
endfunction()

# mpk_add_folder(library folder): adds every source of the folder, and lists them in FOLDER.inc as
# MPK_FILE(Stem). So a new file registers itself.
function(mpk_add_folder library folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(${library} PRIVATE ${sources})
  list(TRANSFORM sources REPLACE "^.*/(.*)\\.cpp$" "MPK_FILE(\\1)\n")
  string(JOIN "" listing ${sources})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/listings/${path}.inc CONTENT "${listing}")
  target_include_directories(${library} PRIVATE ${PROJECT_BINARY_DIR}/listings)
endfunction()

# mpk_program(name library): a program whose main() is in an mpk_library.
function(mpk_program name library)
  add_executable(${name} ${MPK_EMPTY_SOURCE})
  target_link_libraries(${name} PRIVATE ${library} MpkOlderSystems)
endfunction()

# mpk_shared_library(name library...): exports the C calls of those mpk_libraries, and nothing else.
function(mpk_shared_library name)
  set(exports ${PROJECT_SOURCE_DIR}/runtime/api/exports.map)
  list(JOIN ARGN , whole)
  add_library(${name} SHARED ${MPK_EMPTY_SOURCE})
  target_link_libraries(${name} PRIVATE ${ARGN} MpkOlderSystems)
  target_link_options(${name} PRIVATE "LINKER:--version-script=${exports},-z,defs")
  target_include_directories(${name} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/api/include;${PROJECT_SOURCE_DIR}/compiler/api/include>")
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                        LINK_DEPENDS ${exports} SOVERSION 0 LINK_LIBRARY_OVERRIDE WHOLE_ARCHIVE,${whole})
endfunction()

add_subdirectory(support)
add_subdirectory(runtime)
if(MPK_BUILD_COMPILER)
  add_subdirectory(ir)
  add_subdirectory(passes)
  add_subdirectory(models)
  add_subdirectory(compiler)
  add_subdirectory(tools)
endif()
include(tools/install/Install.cmake)
if(MPK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
