mpk_library(MpkServing SOURCES RequestScheduler.cpp LINKS MpkSupport)
