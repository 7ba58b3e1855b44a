mpk_test(HubTest SOURCES HubTest.cpp LINKS MpkHub)
