mpk_mlir_library(MpkGraphDialect
  SOURCES AttentionVerifiers.cpp CustomVerifiers.cpp Expectations.cpp Generic.cpp Graph.cpp
          GraphBuilder.cpp GraphVerifiers.cpp Nodes.cpp RowVerifiers.cpp ShardVerifiers.cpp
          WeightVerifiers.cpp)
mpk_tablegen(MpkGraphDialect Nodes.td .h -gen-op-interface-decls .cpp -gen-op-interface-defs)
mpk_tablegen(MpkGraphDialect Graph.td ${dialect_parts}
             Attributes.h -gen-attrdef-decls Attributes.cpp -gen-attrdef-defs)
