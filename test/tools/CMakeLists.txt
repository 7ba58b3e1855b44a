add_subdirectory(tokenizer)
add_subdirectory(hub)
add_subdirectory(probe)
add_subdirectory(mpkc)
