mpk_library(MpkMeasure SOURCES TraceFile.cpp Tracing.cpp LINKS MpkCompilerApi)
