mpk_library(MpkApiRig SOURCES ApiRig.cpp LINKS MpkCompilerApi MpkSelfTest MpkTestSupport)
mpk_build_quickly(MpkApiRig)

mpk_test(EngineTest HAS_FULL SOURCES EngineTest.cpp SamplingTest.cpp LINKS MpkApiRig)
mpk_test(JitTest SOURCES JitTest.cpp NetworkTest.cpp SourceTest.cpp LINKS MpkApiRig)
mpk_test(StepTest SOURCES BadCallTest.cpp CacheGroupTest.cpp CudaPathTest.cpp StepTest.cpp
         WeightsTest.cpp LINKS MpkApiRig)
mpk_test(RanksTest SOURCES RanksTest.cpp LINKS MpkApiRig)
foreach(name RanksTest StepTest)
  add_dependencies(${name} MpkFakeCuda)
  target_compile_definitions(${name} PRIVATE MPK_FAKE_CUDA="$<TARGET_FILE:MpkFakeCuda>")
endforeach()
