// Checks that the verifiers share. Each error gives what was expected and what was found.

#ifndef MPK_IR_GRAPH_EXPECTATIONS_H
#define MPK_IR_GRAPH_EXPECTATIONS_H

#include "ir/graph/Graph.h"

namespace mpk::graph {

bool isExtent(int64_t extent);
/// And finite.
bool isPositive(mlir::FloatAttr number);
std::string toText(mlir::FloatAttr number);

// `what` is how the error names the subject. These three pass one that is absent.
mlir::LogicalResult expectPositive(mlir::Operation *op, llvm::StringRef what,
                                   mlir::FloatAttr number);
mlir::LogicalResult expectWidth(mlir::Operation *op, llvm::StringRef what, mlir::Value value,
                                int64_t width);
mlir::LogicalResult expectShape(mlir::Operation *op, llvm::StringRef what, mlir::Value weight,
                                llvm::ArrayRef<int64_t> shape);

mlir::LogicalResult expectRank(mlir::Operation *op, llvm::StringRef what, mlir::Value weight,
                               int64_t rank);
/// Of the width of `value`, which the error calls `whole`.
mlir::LogicalResult expectDivisor(mlir::Operation *op, llvm::StringRef what, int64_t divisor,
                                  llvm::StringRef whole, mlir::Value value);
/// One with a norm, and none without.
mlir::LogicalResult expectEpsilon(mlir::Operation *op, mlir::FloatAttr epsilon, bool hasNorm);

} // namespace mpk::graph

#endif
