mpk_mlir_library(MpkGraphPasses SOURCES FormulaReader.cpp FormulaWriter.cpp Fuse.cpp Shard.cpp
                 Unfuse.cpp LINKS MpkFormula MpkPassDeclarations MpkProgram MpkQuant)
