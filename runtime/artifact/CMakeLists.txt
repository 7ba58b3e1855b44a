# What defines the device ABI: the kernel, what the host knows of its tasks, the layout of weights
# and of the queues, and the form of the stored tables.
set(patterns device/*.h device/*.cuh tasks/*.h tasks/*.cpp quant/*.h quant/*.cpp program/Program.cpp
             program/Program.h host/Queues.cpp host/Constants.cpp artifact/Artifact.cpp
             formats/Manifest.cpp program/RotaryTable.*)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
file(GLOB_RECURSE abi_sources CONFIGURE_DEPENDS ${patterns})
set(abi_hash ${CMAKE_CURRENT_BINARY_DIR}/AbiHash.cpp)
add_custom_command(OUTPUT ${abi_hash} DEPENDS HashAbi.cmake ${abi_sources} VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${abi_sources}" -DOUTPUT=${abi_hash}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/HashAbi.cmake)

mpk_library(MpkArtifact
  SOURCES ${abi_hash} Artifact.cpp Cbor.cpp Envelope.cpp ForeignWeights.cpp StatedSettings.cpp
  LINKS MpkFormats MpkProgram ${MPK_ZSTD_LIBRARY})
