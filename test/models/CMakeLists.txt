mpk_test(ModelsTest SOURCES ConfigsTest.cpp ModelsTest.cpp RefusalsTest.cpp TensorsTest.cpp
         LINKS MpkEvaluator MpkGraphPasses MpkModels)
mpk_test(QuantizationTest SOURCES QuantizationTest.cpp LINKS MpkModels)
