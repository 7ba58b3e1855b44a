mpk_mlir_library(MpkOptMain SOURCES Main.cpp LINKS MpkPasses MpkMlirOpt)
mpk_program(mpk-opt MpkOptMain)
