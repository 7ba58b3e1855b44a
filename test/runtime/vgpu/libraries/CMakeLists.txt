mpk_test(LibraryTest SOURCES LibraryCompiler.cpp LibraryTest.cpp LINKS MpkCodegen MpkTestGpu)
mpk_test(WarpgroupLibraryTest SOURCES LibraryCompiler.cpp WarpgroupLibraryTest.cpp
         LINKS MpkCodegen MpkTestGpu)
