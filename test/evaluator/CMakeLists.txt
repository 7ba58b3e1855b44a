mpk_mlir_library(MpkEvaluator SOURCES Evaluator.cpp RandomGraph.cpp RandomWeights.cpp
                 LINKS MpkFormats MpkGraphDialect MpkSupport)
