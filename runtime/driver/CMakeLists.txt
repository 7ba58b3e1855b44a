mpk_library(MpkDriver SOURCES Driver.cpp LINKS MpkSupport ${CMAKE_DL_LIBS})
target_include_directories(MpkDriver SYSTEM PUBLIC ${MPK_CUDA_INCLUDE_DIR})
