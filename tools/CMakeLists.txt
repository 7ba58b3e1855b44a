add_subdirectory(tokenizer)
add_subdirectory(hub)
