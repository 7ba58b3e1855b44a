// The formulas of a decoder's JSON graph: nodes over rows, and weights that are derived.

#ifndef MPK_COMPILER_JSON_JSONFORMULA_H
#define MPK_COMPILER_JSON_JSONFORMULA_H

#include "compiler/json/JsonFields.h"
#include "ir/graph/GraphBuilder.h"

namespace mpk {

/// A linalg op for an entry's "formula", of this type. Throws BadInput with the entry's path.
mlir::Value readJsonFormula(graph::GraphBuilder &builder, const JsonValue &entry,
                            llvm::ArrayRef<mlir::Value> operands, mlir::RankedTensorType type);

struct WrittenFormula {
  /// Those with rows come first.
  llvm::SmallVector<mlir::Value> operands;
  std::string text;
};

WrittenFormula writeJsonFormula(mlir::Operation *generic);

} // namespace mpk

#endif
