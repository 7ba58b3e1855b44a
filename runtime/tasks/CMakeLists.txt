mpk_library(MpkTasks
  SOURCES Arguments.cpp BufferRules.cpp FormulaOperator.cpp Kinds.cpp Matrix.cpp CheckedOperator.cpp
          CheckedProgram.cpp Proof.cpp Ring.cpp ScheduleFile.cpp ScheduleWriter.cpp Signature.cpp
          StaticSchedule.cpp WorkStealing.cpp
  LINKS MpkFormula MpkProgram MpkVerify)
mpk_add_folder(MpkTasks kinds)
