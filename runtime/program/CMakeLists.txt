mpk_library(MpkProgram SOURCES CompileOptions.cpp Program.cpp Target.cpp Tuning.cpp LINKS MpkSupport)
