mpk_test(OptionTableTest SOURCES OptionTableTest.cpp LINKS MpkProgram)
mpk_test(TargetTest SOURCES TargetTest.cpp LINKS MpkProgram)
mpk_test(TuningTest SOURCES TuningTest.cpp LINKS MpkProgram)
