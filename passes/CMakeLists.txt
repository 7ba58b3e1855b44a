add_library(MpkPassDeclarations INTERFACE)
mpk_tablegen(MpkPassDeclarations Passes.td .h -gen-pass-decls)
target_link_libraries(MpkPassDeclarations INTERFACE MpkGraphDialect MpkTaskDialect)

add_subdirectory(graph)
add_subdirectory(task)
mpk_mlir_library(MpkPasses SOURCES Pipeline.cpp LINKS MpkGraphPasses MpkTaskPasses)
