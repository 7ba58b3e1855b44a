mpk_library(MpkKernelRig SOURCES Rig.cpp LINKS MpkCompiler MpkSelfTest MpkTestSupport)

mpk_test(BatchTest HAS_FULL SOURCES BatchTest.cpp LINKS MpkKernelRig)
mpk_test(BenchmarkTest HAS_FULL SOURCES BenchmarkTest.cpp LINKS MpkKernelRig)
mpk_test(CheckpointTest HAS_FULL SOURCES CheckpointTest.cpp LINKS MpkKernelRig)
mpk_test(GraphKernelTest HAS_FULL SOURCES GraphKernelTest.cpp
         LINKS MpkEvaluator MpkKernelRig)
mpk_test(InstanceTest HAS_FULL SOURCES InstanceTest.cpp LINKS MpkKernelRig)
mpk_test(MutantTest HAS_FULL SOURCES MutantTest.cpp PtxMutants.cpp StepMutantTest.cpp
         LINKS MpkApiRig MpkEvaluator MpkKernelRig)
mpk_test(NetworkKernelTest HAS_FULL SOURCES NetworkKernelTest.cpp LINKS MpkEvaluator MpkKernelRig)
mpk_test(RealShapeTest HAS_FULL SOURCES RealShapeTest.cpp LINKS MpkKernelRig)
mpk_test(TunedKernelTest HAS_FULL SOURCES TunedKernelTest.cpp LINKS MpkKernelRig)
