mpk_test(ArtifactTest SOURCES ArtifactTest.cpp LINKS MpkArtifact)
