mpk_test(LibraryTest SOURCES LibraryCompiler.cpp LibraryTest.cpp LINKS MpkCodegen MpkTestGpu)
