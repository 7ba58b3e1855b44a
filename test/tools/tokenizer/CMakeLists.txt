mpk_test(TokenizerTest SOURCES TokenizerTest.cpp LINKS MpkTokenizer)

# The Python tests compare this program with the tokenizers package.
add_executable(tokenize-lines TokenizeLines.cpp)
set_target_properties(tokenize-lines PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
target_link_libraries(tokenize-lines PRIVATE MpkTokenizer)
