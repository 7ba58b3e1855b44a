find_package(GTest REQUIRED)

mpk_precompiled_header(MpkTestHeaders HEADERS <gmock/gmock.h> LINKS GTest::gmock)
mpk_precompiled_header(MpkMlirTestHeaders HEADERS <gmock/gmock.h> ${MPK_MLIR_HEADERS}
                       LINKS GTest::gmock MpkMlir)
target_compile_options(MpkTestHeaders PRIVATE -O0)
target_compile_options(MpkMlirTestHeaders PRIVATE -O0)

# mpk_build_quickly(target): for code whose own speed does not matter.
function(mpk_build_quickly target)
  target_compile_options(${target} PRIVATE -O0)
  get_target_property(links ${target} LINK_LIBRARIES)
  if(links MATCHES "MpkEvaluat|MpkModels")
    mpk_use_precompiled_header(${target} MpkMlirTestHeaders)
  else()
    mpk_use_precompiled_header(${target} MpkTestHeaders)
  endif()
endfunction()

mpk_library(MpkTestSupport SOURCES support/Pairwise.cpp support/TestSupport.cpp
            LINKS MpkSupport GTest::gtest GTest::gmock)
mpk_build_quickly(MpkTestSupport)
target_compile_definitions(MpkTestSupport PRIVATE MPK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_subdirectory(nvrtc)

# mpk_test(name [HAS_FULL] [ASSEMBLES] SOURCES ... LINKS ...): one GoogleTest program, run by CTest as
# one test. With HAS_FULL, its suites named Full* are further tests, for `tools/check --full`. With
# ASSEMBLES, its kernels have machine code and ptxas's figures; otherwise they are PTX alone.
function(mpk_test name)
  cmake_parse_arguments(ARG "HAS_FULL;ASSEMBLES" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  # Oniguruma has a regcomp of its own, which GoogleTest would get if libc did not come first.
  target_link_libraries(${name} PRIVATE c ${ARG_LINKS} MpkTestSupport GTest::gtest_main)
  mpk_build_quickly(${name})
  set(nvrtc MpkPtxNvrtc)
  if(ARG_ASSEMBLES)
    set(nvrtc MpkAssemblingNvrtc)
  endif()
  set(environment MPKC_NVRTC=$<TARGET_FILE:${nvrtc}>)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1 --gtest_filter=-Full*)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT ${environment})
  if(ARG_HAS_FULL)
    foreach(shard 0 1)
      add_test(NAME ${name}.full${shard} COMMAND ${name} --gtest_brief=1 --gtest_filter=Full*)
      set_tests_properties(${name}.full${shard} PROPERTIES LABELS full TIMEOUT 3600
                           ENVIRONMENT "${environment};GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
    endforeach()
  endif()
endfunction()

mpk_test(PairwiseTest SOURCES support/PairwiseTest.cpp)
add_subdirectory(evaluator)
add_subdirectory(runtime)
add_subdirectory(passes)
add_subdirectory(models)
add_subdirectory(compiler)
add_subdirectory(tools)
add_subdirectory(fuzz)

add_test(NAME lit COMMAND ${MPK_LLVM_TOOLS_DIR}/lit -sv -Dbuild=${PROJECT_BINARY_DIR}
                          -Dllvm=${MPK_LLVM_TOOLS_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
