# tools/setup --for-check installs NCCL and the CUDA runtime here.
set(nvidia ${PROJECT_SOURCE_DIR}/.deps/libraries/nvidia)
set(examples step_engine streaming_client)
if(MPK_BUILD_TESTS)
  list(APPEND examples nccl_rank)
endif()

foreach(name ${examples})
  add_executable(${name} ${name}.c)
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
  target_compile_options(${name} PRIVATE -Wpedantic)
  target_link_libraries(${name} PRIVATE mpk)
endforeach()

if(MPK_BUILD_TESTS)
  set_target_properties(nccl_rank PROPERTIES C_STANDARD 11 C_EXTENSIONS ON)
  target_include_directories(nccl_rank SYSTEM PRIVATE ${nvidia}/nccl/include ${nvidia}/cu13/include)
  target_link_libraries(nccl_rank PRIVATE ${nvidia}/nccl/lib/libnccl.so.2
                                          ${nvidia}/cu13/lib/libcudart.so.13)
endif()
