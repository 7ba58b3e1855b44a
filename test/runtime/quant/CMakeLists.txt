mpk_test(StoredMatrixTest SOURCES StoredMatrixTest.cpp LINKS MpkQuant)
mpk_test(RoundingTest SOURCES RoundingTest.cpp LINKS MpkQuant)
