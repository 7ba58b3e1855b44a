mpk_library(MpkProbe SOURCES ProbeKernels.cpp Probes.cpp Survey.cpp LINKS MpkCodegen MpkHost)
