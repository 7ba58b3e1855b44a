mpk_library(MpkArtifact SOURCES Artifact.cpp Cbor.cpp Envelope.cpp
            LINKS MpkProgram ${MPK_ZSTD_LIBRARY})
