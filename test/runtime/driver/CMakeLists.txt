add_library(MpkOldCuda SHARED OldCuda.cpp)
set_target_properties(MpkOldCuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

mpk_test(DriverTest SOURCES DriverTest.cpp LINKS MpkTestGpu)
add_dependencies(DriverTest MpkFakeCuda MpkOldCuda)
target_compile_definitions(DriverTest PRIVATE MPK_FAKE_CUDA="$<TARGET_FILE:MpkFakeCuda>"
                                              MPK_OLD_CUDA="$<TARGET_FILE:MpkOldCuda>")
