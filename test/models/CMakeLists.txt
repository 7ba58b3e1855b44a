mpk_test(ModelsTest SOURCES ModelsTest.cpp LINKS MpkEvaluator MpkGraphPasses MpkModels)
