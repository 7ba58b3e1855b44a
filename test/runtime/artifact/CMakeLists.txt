mpk_test(ArtifactTest SOURCES ArtifactLimitsTest.cpp ArtifactTest.cpp LINKS MpkArtifact)
