file(REAL_PATH ${MPK_CUDA_LIBRARY_DIR}/libnvrtc.so.13 nvrtc)
# NVRTC opens this by name alone, which fails off the loader's path unless it is already in.
file(GLOB builtins ${MPK_CUDA_LIBRARY_DIR}/libnvrtc-builtins.so.13.*)
list(GET builtins 0 builtins)

function(mpk_caching_nvrtc name file assembles)
  add_library(${name} MODULE CachingNvrtc.cpp)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file})
  target_include_directories(${name} SYSTEM PRIVATE ${MPK_CUDA_INCLUDE_DIR})
  target_compile_definitions(${name} PRIVATE MPK_ASSEMBLES=${assembles} MPK_NVRTC_FILE="${nvrtc}"
                             MPK_CACHE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/cache")
  target_link_libraries(${name} PRIVATE MpkSupport ${nvrtc} ${builtins} zstd ${CMAKE_DL_LIBS})
  mpk_use_precompiled_header(${name} MpkCommonHeaders)
endfunction()

mpk_caching_nvrtc(MpkAssemblingNvrtc nvrtc-assembling true)
mpk_caching_nvrtc(MpkPtxNvrtc nvrtc-ptx false)
