find_library(MPK_ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
mpk_library(MpkArtifact SOURCES Artifact.cpp Envelope.cpp LINKS MpkProgram ${MPK_ZSTD_LIBRARY})
