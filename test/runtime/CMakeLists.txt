add_subdirectory(driver)
add_subdirectory(formats)
add_subdirectory(verify)
add_subdirectory(vgpu)
