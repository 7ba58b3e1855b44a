mpk_test(SearchTest SOURCES SearchTest.cpp LINKS MpkSearch)
