// The upstream ops that a graph may hold.

#include "ir/graph/Graph.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace mpk::graph {

bool isGeneric(Operation *op) { return isa<linalg::LinalgOp>(op) && !isScaffolding(op); }

bool isScaffolding(Operation *op) {
  return isa<linalg::FillOp, tensor::EmptyOp, RowsOp>(op) ||
         (isa<arith::ConstantOp>(op) && !isa<ShapedType>(op->getResultTypes().front()));
}

SmallVector<Value> valuesUsedBy(Operation *op) {
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  SmallVector<Value> used = op->getOperands();
  llvm::append_range(used, captured);
  return used;
}

StringRef nameOf(Operation *op) {
  if (auto name = op->getAttrOfType<StringAttr>(isGeneric(op) ? kNameAttribute : "name"))
    return name;
  return op->getName().stripDialect();
}

} // namespace mpk::graph
