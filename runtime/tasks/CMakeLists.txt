mpk_library(MpkTasks
  SOURCES Argmax.cpp Attention.cpp Custom.cpp Embedding.cpp Linear.cpp Norm.cpp Operation.cpp
          Operations.cpp Pointwise.cpp Proof.cpp ScheduleFile.cpp ScheduleWriter.cpp
          StaticSchedule.cpp Teams.cpp
  LINKS MpkProgram MpkVerify)
