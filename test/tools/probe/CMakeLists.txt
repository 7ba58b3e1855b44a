mpk_test(CalibrationTest SOURCES CalibrationTest.cpp LINKS MpkProbe)
