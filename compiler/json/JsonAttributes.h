#ifndef MPK_COMPILER_JSON_JSONATTRIBUTES_H
#define MPK_COMPILER_JSON_JSONATTRIBUTES_H

#include "ir/graph/GraphBuilder.h"
#include "support/Json.h"

namespace mpk {

int64_t readExtent(const JsonValue &json);

/// Null for a flag that is false.
mlir::Attribute readAttribute(graph::GraphBuilder &builder, graph::Field::Form form,
                              const JsonValue &json);
/// Empty for one that is absent.
std::string writeAttribute(graph::Field::Form form, mlir::Attribute attribute);

} // namespace mpk

#endif
