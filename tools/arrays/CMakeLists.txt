mpk_library(MpkArrays SOURCES HostArray.cpp LINKS MpkRuntimeApi)
