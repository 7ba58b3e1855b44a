cmake_minimum_required(VERSION 3.25)
if(SKBUILD)
  include(tools/python/Prerequisites.cmake)
endif()
project(mpkc VERSION 0.1.0 LANGUAGES C CXX)

option(MPK_BUILD_TESTS "Build the tests" ON)
option(MPK_WERROR "Treat warnings as errors" ON)
set(MPK_CUDA_ROOT "" CACHE PATH "Folder whose include/ has cuda.h and nvrtc.h")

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
add_link_options(-fuse-ld=lld -Wl,--gc-sections -Wl,--build-id)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(MPK_CUDA_INCLUDE_DIR cuda.h REQUIRED
          HINTS ${MPK_CUDA_ROOT} ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)

# Top-level folders that each folder's libraries may link, besides their own.
set(MPK_MAY_USE_runtime "")
set(MPK_MAY_USE_ir "")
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
  set(visible ${layer} ${MPK_MAY_USE_${layer}})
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
endfunction()

# mpk_program(name library): a program whose main() is in an mpk_library.
function(mpk_program name library)
  set(empty ${PROJECT_BINARY_DIR}/generated/Empty.cpp)
  file(CONFIGURE OUTPUT ${empty} CONTENT "")
  add_executable(${name} ${empty})
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

add_subdirectory(runtime)
add_subdirectory(ir)
add_subdirectory(passes)
add_subdirectory(models)
add_subdirectory(compiler)
add_subdirectory(tools)
if(MPK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
