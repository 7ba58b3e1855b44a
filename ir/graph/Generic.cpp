// The upstream ops that a graph may hold, and the verifiers of a network's own.

#include "ir/graph/Graph.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/JSON.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace mpk::graph {
namespace {

template <typename Op>
LogicalResult verifyNames(NetworkOp network) {
  llvm::StringSet<> names;
  for (Op op : network.getOps<Op>()) {
    StringAttr name = op.getProperties().name;
    if (name && (name.empty() || !llvm::json::isUTF8(name) || !names.insert(name).second))
      return op.emitOpError("expected a name of its own, in UTF-8, found ") << name;
  }
  return success();
}

} // namespace

bool isGeneric(Operation *op) { return isa<linalg::LinalgOp>(op) && !isScaffolding(op); }

bool isScaffolding(Operation *op) {
  return isa<linalg::FillOp, tensor::EmptyOp, RowsOp>(op) ||
         (isa<arith::ConstantOp>(op) && !isa<ShapedType>(op->getResultTypes().front()));
}

LogicalResult verifyScaffolding(Operation *op) {
  for (OpOperand &use : op->getUses()) {
    auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
    bool isUnread = user && (user.isDpsInit(&use) || !user.payloadUsesValueFromOperand(&use));
    if (isa<TensorType>(use.get().getType()) && !isUnread)
      return op->emitOpError("can only give a linalg op its shape or its first value");
  }
  return success();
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

// This runs before the members' own verifiers.
LogicalResult NetworkOp::verify() {
  for (Operation &op : *getBody()) {
    if (!isa<InputOp, WeightOp, LiteralOp, ResultOp>(op) && !isGeneric(&op) && !isScaffolding(&op))
      return op.emitOpError(
          "is not allowed in a network; expected an input, a weight, a literal, a "
          "result or a linalg op");
    for (Type type : op.getResultTypes())
      if (auto shaped = dyn_cast<ShapedType>(type); shaped && !shaped.hasStaticShape())
        return op.emitOpError("expected a static shape, found ") << type;
  }
  if (getOps<ResultOp>().empty())
    return emitOpError("expected a graph.result, found none");
  return failure(failed(verifyNames<InputOp>(*this)) || failed(verifyNames<WeightOp>(*this)) ||
                 failed(verifyNames<ResultOp>(*this)));
}

LogicalResult NetworkOp::verifyRegions() {
  for (Operation &op : *getBody())
    if (isScaffolding(&op) && failed(verifyScaffolding(&op)))
      return failure();
  return success();
}

} // namespace mpk::graph
