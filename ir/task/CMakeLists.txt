mpk_mlir_library(MpkTaskDialect SOURCES Task.cpp Syntax.cpp)
mpk_tablegen(MpkTaskDialect Task.td ${dialect_parts}
             Types.h -gen-typedef-decls Types.cpp -gen-typedef-defs)
