# The flags of MPK_SANITIZE. They are chosen for the speed of the build.

set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
# LLVM is built without the type information that the vptr check reads.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(
  ${sanitizers} -gline-tables-only -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp
  -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_LIST_DIR}/uncovered.txt)
add_link_options(${sanitizers})
