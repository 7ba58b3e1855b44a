mpk_library(MpkOnnx
  SOURCES Builder.cpp Call.cpp Expansion.cpp Import.cpp Inputs.cpp Operators.cpp Support.cpp
          operators/Attention.cpp operators/Constants.cpp operators/Indexing.cpp operators/Norms.cpp
          operators/Pointwise.cpp operators/Products.cpp operators/Reductions.cpp
          operators/Resampling.cpp operators/Views.cpp operators/Windows.cpp
  LINKS MpkFormula MpkQuant)
