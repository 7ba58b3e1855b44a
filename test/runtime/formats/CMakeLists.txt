mpk_test(FormatsTest SOURCES NpyTest.cpp WeightStoreTest.cpp LINKS MpkFormats)
