// What fusion, sharding and lowering all ask about a model's weights.

#ifndef MPK_PASSES_GRAPH_WEIGHTS_H
#define MPK_PASSES_GRAPH_WEIGHTS_H

#include "ir/graph/Graph.h"
#include "runtime/quant/StoredFormat.h"

namespace mpk::graph {

/// Whether its result is stored, or is made as the weights are loaded.
inline bool isWeight(mlir::Operation *op) {
  return mlir::isa<WeightOp, DequantizeOp, StackOp, ShareOp>(op) ||
         (isGeneric(op) && !hasRows(op->getResult(0)));
}

/// What a whole matrix, or the first piece of a stack, is stored as. Null unless it is quantised.
inline DequantizeOp quantisedSourceOf(mlir::Value matrix) {
  auto stack = matrix.getDefiningOp<StackOp>();
  return (stack ? stack.getPieces().front() : matrix).getDefiningOp<DequantizeOp>();
}

/// Whether its result chooses experts.
inline bool isRouter(mlir::Operation *op) {
  return llvm::any_of(op->getUses(), [](mlir::OpOperand &use) {
    auto experts = mlir::dyn_cast<ExpertsOp>(use.getOwner());
    return experts && &use == &experts.getRouterMutable();
  });
}

} // namespace mpk::graph

#endif
