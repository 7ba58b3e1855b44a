file(GLOB_RECURSE headers CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/runtime/device/*.h ${PROJECT_SOURCE_DIR}/runtime/device/*.cuh)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/DeviceHeaders.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS EmbedHeaders.cmake ${headers} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DHEADERS=${headers}" -DOUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedHeaders.cmake)

mpk_library(MpkCodegen SOURCES CudaSource.cpp KernelCompiler.cpp NvrtcLibrary.cpp ${embedded}
            LINKS MpkArtifact MpkTasks ${CMAKE_DL_LIBS})
target_include_directories(MpkCodegen SYSTEM PUBLIC ${MPK_CUDA_INCLUDE_DIR})
set_source_files_properties(NvrtcLibrary.cpp PROPERTIES
  COMPILE_DEFINITIONS MPK_CUDA_ROOT_AT_BUILD="${MPK_CUDA_INCLUDE_DIR}/..")
