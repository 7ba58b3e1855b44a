mpk_mlir_library(MpkGraphDialect
                 SOURCES CustomVerifiers.cpp Generic.cpp Graph.cpp GraphBuilder.cpp
                         ShardVerifiers.cpp Verifiers.cpp)
mpk_tablegen(MpkGraphDialect Graph.td ${dialect_parts}
             Attributes.h -gen-attrdef-decls Attributes.cpp -gen-attrdef-defs)
