mpk_test(EditedScheduleTest SOURCES EditedScheduleTest.cpp Mutations.cpp
         LINKS MpkEvaluator MpkKernelRig MpkVerifyTestSupport)
