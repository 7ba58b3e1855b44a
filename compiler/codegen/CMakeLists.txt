file(GLOB_RECURSE headers CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/runtime/device/*.h ${PROJECT_SOURCE_DIR}/runtime/device/*.cuh)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/DeviceHeaders.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS EmbedHeaders.cmake ${headers} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DHEADERS=${headers}" -DOUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedHeaders.cmake)

# A toolkit keeps this header apart from the others.
find_path(MPK_CUDA_NVVM_INCLUDE_DIR nvvm.h REQUIRED
          HINTS ${MPK_CUDA_INCLUDE_DIR} ${MPK_CUDA_ROOT} ENV CUDA_HOME /usr/local/cuda
          PATH_SUFFIXES nvvm/include)

mpk_library(MpkCodegen
  SOURCES CudaLibrary.cpp CudaSource.cpp CustomChecks.cpp CustomSource.cpp FormulaCode.cpp
          KernelCompiler.cpp TaskConfig.cpp
          Nvrtc.cpp NvrtcLibrary.cpp NvvmLibraries.cpp NvvmLinker.cpp ${embedded}
  LINKS MpkArtifact MpkDriver MpkTasks ${CMAKE_DL_LIBS})
target_include_directories(MpkCodegen SYSTEM PUBLIC ${MPK_CUDA_INCLUDE_DIR}
                           PRIVATE ${MPK_CUDA_NVVM_INCLUDE_DIR})
