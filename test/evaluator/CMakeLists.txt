mpk_mlir_library(MpkEvaluator
  SOURCES Evaluator.cpp NetworkEvaluator.cpp RandomGraph.cpp RandomNetwork.cpp RandomWeights.cpp
  LINKS MpkFormats MpkGraphDialect MpkSupport)
