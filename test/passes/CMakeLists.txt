mpk_test(FusionTest SOURCES graph/FusionTest.cpp LINKS MpkEvaluator MpkGraphPasses)
