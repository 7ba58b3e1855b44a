mpk_test(JsonGraphTest SOURCES JsonGraphTest.cpp LINKS MpkEvaluator MpkJsonGraph MpkModels)
