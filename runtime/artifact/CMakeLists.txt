mpk_library(MpkArtifact
  SOURCES Artifact.cpp Cbor.cpp Envelope.cpp ForeignWeights.cpp StatedSettings.cpp
  LINKS MpkFormats MpkProgram ${MPK_ZSTD_LIBRARY})
