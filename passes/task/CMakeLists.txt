file(GLOB sources CONFIGURE_DEPENDS *.cpp)
mpk_mlir_library(MpkTaskPasses SOURCES ${sources} LINKS MpkGraphPasses MpkPassDeclarations MpkTasks)
mpk_add_folder(MpkTaskPasses ops)
