mpk_library(MpkFormula
  SOURCES Evaluation.cpp Expr.cpp Linear.cpp Semantics.cpp Simplify.cpp TensorGraph.cpp Text.cpp
          Walk.cpp
  LINKS MpkFormats)
