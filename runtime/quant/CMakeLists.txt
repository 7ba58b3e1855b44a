mpk_library(MpkQuant
  SOURCES Codec.cpp Packing.cpp ScaledCodecs.cpp Schemes.cpp StoredFormat.cpp StoredMatrix.cpp
  LINKS MpkFormats)
