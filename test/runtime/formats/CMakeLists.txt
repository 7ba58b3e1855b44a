mpk_test(FormatsTest SOURCES ManifestTest.cpp NpyTest.cpp WeightStoreTest.cpp LINKS MpkFormats)
