#ifndef MPK_COMPILER_JSON_JSONMATRIX_H
#define MPK_COMPILER_JSON_JSONMATRIX_H

#include "ir/graph/GraphBuilder.h"
#include "runtime/support/Json.h"

namespace mpk {

/// The declaration of a weight that is stacked or quantised. `weightNamed` finds an earlier one.
mlir::Value readJsonMatrix(graph::GraphBuilder &builder, const JsonValue &declaration,
                           mlir::RankedTensorType type,
                           llvm::function_ref<mlir::Value(const JsonValue &)> weightNamed);

} // namespace mpk

#endif
