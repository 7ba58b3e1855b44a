mpk_test(TargetTest SOURCES TargetTest.cpp LINKS MpkProgram)
