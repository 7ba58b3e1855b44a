mpk_library(MpkProgram
  SOURCES CompileOptions.cpp Program.cpp Target.cpp TargetTiming.cpp Tuning.cpp LINKS MpkQuant)
