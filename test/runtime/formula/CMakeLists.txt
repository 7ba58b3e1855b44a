mpk_test(FormulaTest SOURCES FormulaTest.cpp LINKS MpkFormula)
