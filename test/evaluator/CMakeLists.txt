mpk_mlir_library(MpkEvaluator
  SOURCES Evaluator.cpp NetworkEvaluator.cpp RandomGraph.cpp RandomNetwork.cpp RandomWeights.cpp
          WeightValues.cpp
  LINKS MpkQuant MpkFormats MpkGraphDialect MpkSupport)
