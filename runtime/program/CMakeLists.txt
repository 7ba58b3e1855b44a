mpk_library(MpkProgram
  SOURCES CompileOptions.cpp OptionTable.cpp Program.cpp RotaryTable.cpp Target.cpp
          TargetTiming.cpp Tuning.cpp
  LINKS MpkQuant)
