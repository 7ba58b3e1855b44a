mpk_library(MpkOnnx
  SOURCES Builder.cpp Call.cpp Dependence.cpp Expansion.cpp Import.cpp Inequalities.cpp Inputs.cpp
          Lengths.cpp Operators.cpp Prover.cpp Support.cpp Symbolic.cpp
          operators/Attention.cpp operators/Constants.cpp operators/Indexing.cpp operators/Norms.cpp
          operators/Pointwise.cpp operators/Products.cpp operators/Reductions.cpp
          operators/Resampling.cpp operators/Views.cpp operators/Windows.cpp
  LINKS MpkFormula MpkQuant)
