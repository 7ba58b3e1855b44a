mpk_test(FormulaTest SOURCES FormulaLimitsTest.cpp FormulaTest.cpp LINKS MpkFormula)
