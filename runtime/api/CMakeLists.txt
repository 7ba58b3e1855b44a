mpk_library(MpkRuntimeApi
  SOURCES Borrowing.cpp Calls.cpp DeviceCalls.cpp EngineCalls.cpp ModelCalls.cpp ModuleCalls.cpp
          NetworkLaunch.cpp PeerCalls.cpp StepCalls.cpp Steps.cpp Tensor.cpp
  LINKS MpkHost)
target_include_directories(MpkRuntimeApi PUBLIC include)

mpk_shared_library(mpk_runtime MpkRuntimeApi)
set_target_properties(mpk_runtime PROPERTIES EXPORT_NAME runtime)
