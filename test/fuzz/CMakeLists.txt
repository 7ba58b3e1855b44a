# Only tools/fuzz builds these, with MPK_SANITIZE. Other builds declare them so that clang-tidy has
# their commands.
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL TRUE)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)

mpk_library(MpkFuzzing SOURCES Fuzzer.cpp Mutation.cpp LINKS MpkSupport)

function(mpk_fuzzer name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,MpkFuzzing>" ${ARGN})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  mpk_use_precompiled_header(${name} MpkCommonHeaders)
endfunction()

mpk_fuzzer(ArtifactFuzzer MpkHost)
mpk_fuzzer(JsonModelFuzzer MpkCompiler)
mpk_fuzzer(NpyFuzzer MpkFormats)
mpk_fuzzer(OnnxFuzzer MpkCompiler)
mpk_fuzzer(PtxFuzzer MpkProgram MpkVirtualGpu)
mpk_fuzzer(SafetensorsFuzzer MpkFormats)
mpk_fuzzer(ScheduleFuzzer MpkVerify)
mpk_fuzzer(TokenizerFuzzer MpkTokenizer)

add_executable(ArtifactSeed ArtifactSeed.cpp)
target_link_libraries(ArtifactSeed PRIVATE MpkArtifact MpkTestSupport)
add_executable(SanitizedRunTest SanitizedRunTest.cpp)
target_link_libraries(SanitizedRunTest PRIVATE MpkSelfTest MpkTestSupport GTest::gtest_main)
mpk_build_quickly(ArtifactSeed)
mpk_build_quickly(SanitizedRunTest)
