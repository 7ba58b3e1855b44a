mpk_library(MpkTestGpu SOURCES TestGpu.cpp LINKS MpkVirtualGpu GTest::gmock)
mpk_build_quickly(MpkTestGpu)

mpk_test(InstructionTest
         SOURCES BitCases.cpp ConversionCases.cpp FloatCases.cpp InstructionTest.cpp
                 IntegerCases.cpp MatrixTest.cpp MemoryCases.cpp WarpCases.cpp AsyncCases.cpp
                 TensorCopyTest.cpp WarpgroupTest.cpp
         LINKS MpkTestGpu)
mpk_test(VirtualGpuTest
         SOURCES EventTest.cpp ExecutionTest.cpp StrictnessTest.cpp VirtualDriverTest.cpp
         LINKS MpkTestGpu)
mpk_test(AsyncTest SOURCES AsyncTest.cpp check/AsyncLitmusTest.cpp LINKS MpkTestGpu)
mpk_test(LitmusTest SOURCES check/LitmusTest.cpp LINKS MpkTestGpu)
mpk_test(PeerTest SOURCES PeerTest.cpp LINKS MpkTestGpu)
mpk_test(PtxLimitsTest SOURCES PtxLimitsTest.cpp LINKS MpkVirtualGpu)
mpk_test(TimedTest SOURCES TensorCoreTimeTest.cpp TimedTest.cpp LINKS MpkTestGpu)
add_subdirectory(libraries)

add_library(MpkFakeCuda SHARED FakeCuda.cpp)
set_target_properties(MpkFakeCuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/vgpu)
target_link_libraries(MpkFakeCuda PRIVATE MpkHost)
