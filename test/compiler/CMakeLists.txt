add_subdirectory(api)
add_subdirectory(json)
add_subdirectory(kernel)
add_subdirectory(schedule)
