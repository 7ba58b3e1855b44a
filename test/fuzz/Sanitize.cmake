add_compile_options(-fsanitize=address,undefined)
add_link_options(-fsanitize=address,undefined)
