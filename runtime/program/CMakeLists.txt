mpk_library(MpkProgram
  SOURCES CompileOptions.cpp OptionTable.cpp Program.cpp Target.cpp TargetTiming.cpp Tuning.cpp
  LINKS MpkQuant)
