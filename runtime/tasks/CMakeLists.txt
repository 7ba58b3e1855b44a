mpk_library(MpkTasks
  SOURCES Arguments.cpp BufferRules.cpp FormulaOperation.cpp Kinds.cpp Matrix.cpp Operation.cpp
          Operations.cpp Proof.cpp Ring.cpp ScheduleFile.cpp ScheduleWriter.cpp Signature.cpp
          StaticSchedule.cpp Teams.cpp
  LINKS MpkFormula MpkProgram MpkVerify)
mpk_add_folder(MpkTasks kinds)
