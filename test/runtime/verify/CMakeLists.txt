mpk_library(MpkVerifyTestSupport SOURCES LayeredSchedule.cpp Oracle.cpp LINKS MpkVerify)
mpk_test(VerifierTest SOURCES PeersTest.cpp PropertyTest.cpp VerifierTest.cpp
         LINKS MpkVerifyTestSupport)

add_executable(VerifierBenchmark VerifierBenchmark.cpp)
set_target_properties(VerifierBenchmark PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
target_link_libraries(VerifierBenchmark PRIVATE MpkVerifyTestSupport)
