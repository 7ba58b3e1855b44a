mpk_mlir_library(MpkJsonGraph
  SOURCES GraphDifference.cpp JsonAttributes.cpp JsonFields.cpp JsonFormula.cpp JsonFunction.cpp
          JsonWeights.cpp NetworkReader.cpp NetworkWriter.cpp Reader.cpp Writer.cpp
  LINKS MpkFormats MpkGraphPasses MpkOnnx MpkSupport)
