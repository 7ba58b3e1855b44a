mpk_mlir_library(MpkGraphPasses SOURCES Fuse.cpp Unfuse.cpp LINKS MpkPassDeclarations)
