add_subdirectory(json)
add_subdirectory(kernel)
