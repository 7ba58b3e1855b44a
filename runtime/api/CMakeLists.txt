mpk_library(MpkRuntimeApi
  SOURCES Borrowing.cpp Calls.cpp DeviceCalls.cpp DeviceChoice.cpp EngineCalls.cpp
          ModelCalls.cpp ModuleCalls.cpp NetworkLaunch.cpp OfferedWeights.cpp PeerCalls.cpp
          ScoreCalls.cpp Statistics.cpp StepCalls.cpp Steps.cpp Tensor.cpp
  LINKS MpkHost)
target_include_directories(MpkRuntimeApi PUBLIC include)
# GCC hides a C function that is defined in a namespace, whatever its declaration outside says.
# exports.map still hides the rest.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_target_properties(MpkRuntimeApi PROPERTIES CXX_VISIBILITY_PRESET default)
endif()

mpk_shared_library(mpk_runtime MpkRuntimeApi)
set_target_properties(mpk_runtime PROPERTIES EXPORT_NAME runtime)
