find_package(GTest REQUIRED)

mpk_library(MpkTestSupport SOURCES support/TestSupport.cpp
            LINKS MpkSupport GTest::gtest GTest::gmock)
target_compile_definitions(MpkTestSupport PRIVATE MPK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# mpk_test(name [HAS_FULL] SOURCES ... LINKS ...): one GoogleTest program, run by CTest as one test.
# With HAS_FULL, its suites named Full* are further tests, for `tools/check --full`.
function(mpk_test name)
  cmake_parse_arguments(ARG "HAS_FULL" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${ARG_LINKS} MpkTestSupport GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1 --gtest_filter=-Full*)
  if(ARG_HAS_FULL)
    foreach(shard 0 1)
      add_test(NAME ${name}.full${shard} COMMAND ${name} --gtest_brief=1 --gtest_filter=Full*)
      set_tests_properties(${name}.full${shard} PROPERTIES LABELS full TIMEOUT 7200
                           ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
    endforeach()
  endif()
endfunction()

add_subdirectory(evaluator)
add_subdirectory(runtime)
add_subdirectory(passes)
add_subdirectory(models)
add_subdirectory(compiler)
add_subdirectory(tools)
add_subdirectory(fuzz)

add_test(NAME lit COMMAND ${MPK_LLVM_TOOLS_DIR}/lit -sv -Dbuild=${PROJECT_BINARY_DIR}
                          -Dllvm=${MPK_LLVM_TOOLS_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
