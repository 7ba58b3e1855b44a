mpk_mlir_library(MpkTaskDialect SOURCES Syntax.cpp Task.cpp Values.cpp
                 LINKS MpkGraphDialect MpkTasks)
mpk_tablegen(MpkTaskDialect Task.td ${dialect_parts}
             Attributes.h -gen-attrdef-decls Attributes.cpp -gen-attrdef-defs
             Types.h -gen-typedef-decls Types.cpp -gen-typedef-defs)
