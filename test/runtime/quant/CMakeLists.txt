mpk_test(StoredMatrixTest SOURCES StoredMatrixTest.cpp LINKS MpkQuant)
