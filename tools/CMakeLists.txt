add_subdirectory(tokenizer)
add_subdirectory(hub)
add_subdirectory(mpk-opt)
add_subdirectory(mpkc)
