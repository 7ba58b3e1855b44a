mpk_mlir_library(MpkGraphPasses SOURCES FormulaReader.cpp FormulaWriter.cpp Fuse.cpp Unfuse.cpp
                 LINKS MpkFormula MpkPassDeclarations MpkQuant)
