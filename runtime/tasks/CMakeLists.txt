mpk_library(MpkTasks
  SOURCES Argmax.cpp Attention.cpp BufferRules.cpp Custom.cpp Embedding.cpp End.cpp Exchange.cpp
          Experts.cpp FormulaCode.cpp FormulaOperation.cpp Generic.cpp Linear.cpp Matrix.cpp
          Norm.cpp Operation.cpp Operations.cpp Pointwise.cpp Positions.cpp Product.cpp Proof.cpp
          ScheduleFile.cpp ScheduleWriter.cpp StaticSchedule.cpp Teams.cpp
  LINKS MpkFormula MpkProgram MpkVerify)
