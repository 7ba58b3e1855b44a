add_subdirectory(json)
