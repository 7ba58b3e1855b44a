mpk_mlir_library(MpkGraphDialect
  SOURCES AttentionVerifiers.cpp CustomVerifiers.cpp ElementTypes.cpp Expectations.cpp Generic.cpp
          Graph.cpp GraphBuilder.cpp GraphVerifiers.cpp Nodes.cpp Records.cpp
          RowVerifiers.cpp ShardVerifiers.cpp WeightVerifiers.cpp
  LINKS MpkQuant)
mpk_tablegen(MpkGraphDialect Nodes.td .h -gen-op-interface-decls .cpp -gen-op-interface-defs)
mpk_tablegen(MpkGraphDialect Graph.td ${dialect_parts}
             Attributes.h -gen-attrdef-decls Attributes.cpp -gen-attrdef-defs
             Types.h -gen-typedef-decls Types.cpp -gen-typedef-defs)
