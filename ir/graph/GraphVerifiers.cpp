// The verifiers of a model and of a network: what each may hold.

#include "ir/graph/Expectations.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/JSON.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>

using namespace mlir;

namespace mpk::graph {
namespace {

bool isActivation(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 2 && tensor.getElementType().isF32() &&
         !tensor.getEncoding() && tensor.isDynamicDim(0) && isExtent(tensor.getDimSize(1));
}

/// Only the ops of weights may give a static shape.
LogicalResult verifyMember(Operation &op) {
  if (isScaffolding(&op) ||
      (isGeneric(&op) && op.getNumResults() == 1 &&
       isa<RankedTensorType>(op.getResult(0).getType()) && !hasRows(op.getResult(0))))
    return success();
  if (!isa_and_present<GraphDialect>(op.getDialect()) && !isa<arith::AddFOp, arith::MulFOp>(op) &&
      !isGeneric(&op))
    return op.emitOpError(
        "is not allowed in a model; expected a graph op, a linalg op, arith.addf or "
        "arith.mulf");
  if (isa<ModelOp, NetworkOp>(op))
    return op.emitOpError("is not allowed in another model");
  if (auto flags = op.getAttrOfType<arith::FastMathFlagsAttr>("fastmath"))
    if (flags.getValue() != arith::FastMathFlags::none)
      return op.emitOpError("expected no fast-math flags, found ") << flags;
  if (isa<TokensOp, WeightOp, DequantizeOp, StackOp, ShareOp, StateOp>(op))
    return success();
  for (Type type : op.getResultTypes())
    if (!isActivation(type))
      return op.emitOpError("expected a result of type tensor<?xWIDTHxf32> with a width from 1 to ")
             << kMaxExtent << ", found " << type;
  return success();
}

/// A JSON graph refers to functions by name.
LogicalResult verifyFunctionNames(ModelOp model) {
  DenseMap<StringAttr, CustomOp> users;
  for (CustomOp op : model.getOps<CustomOp>()) {
    FunctionAttr function = op.getProperties().function;
    if (!function)
      continue;
    CustomOp first = users.try_emplace(function.getName(), op).first->second;
    if (first.getFunction() != function) {
      InFlightDiagnostic error = op.emitOpError("expected one function named ")
                                 << function.getName() << ", found two that differ";
      error.attachNote(first.getLoc()) << "first used here";
      return error;
    }
  }
  return success();
}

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

LogicalResult verifyScaffolding(Block &body) {
  for (Operation &op : body) {
    if (!isScaffolding(&op))
      continue;
    for (OpOperand &use : op.getUses()) {
      auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
      bool isUnread = user && (user.isDpsInit(&use) || !user.payloadUsesValueFromOperand(&use));
      if (isa<TensorType>(use.get().getType()) && !isUnread)
        return op.emitOpError("can only give a linalg op its shape or its first value");
    }
  }
  return success();
}

} // namespace

// This runs before the members' own verifiers, so it trusts nothing about them.
LogicalResult ModelOp::verify() {
  if (getContextLength() > kMaxExtent)
    return emitOpError("expected a context of at most ")
           << kMaxExtent << ", found " << getContextLength();
  llvm::StringMap<Value> weights;
  for (Operation &op : *getBody()) {
    if (failed(verifyMember(op)))
      return failure();
    auto weight = dyn_cast<WeightOp>(op);
    if (!weight || !weight.getProperties().name || op.getNumResults() != 1)
      continue;
    Value result = op.getResult(0);
    Value first = weights.try_emplace(weight.getName(), result).first->second;
    if (first.getType() != result.getType()) {
      InFlightDiagnostic error = op.emitOpError("expected the type ")
                                 << first.getType() << " for " << weight.getNameAttr() << ", found "
                                 << result.getType();
      error.attachNote(first.getLoc()) << "first declared here";
      return error;
    }
  }
  if (getBody()->empty() || !isa<OutputOp>(getBody()->back()))
    return emitOpError("expected graph.output at its end, found none");
  return verifyFunctionNames(*this);
}

LogicalResult ModelOp::verifyRegions() { return verifyScaffolding(*getBody()); }

LogicalResult OutputOp::verify() {
  if (size_t names = getNames() ? getNames()->size() : 0; names != getNamed().size())
    return emitOpError("expected a name for each of ")
           << getNamed().size() << " values, found " << names;
  if (getNamed().size() > kMaxNamedOutputs)
    return emitOpError("expected at most ")
           << kMaxNamedOutputs << " outputs beside the logits, found " << getNamed().size();
  // Every decoder has ports of these names.
  llvm::StringSet<> taken = {"logits", "token", "tokens"};
  for (auto [name, value] : getNamedOutputs())
    if (name.empty() || name.contains('\0') || !llvm::json::isUTF8(name) ||
        !taken.insert(name).second)
      return emitOpError("expected an output's name in UTF-8 that is its own, and neither logits, "
                         "token nor tokens, found \"")
             << name << '"';
  return success();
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

LogicalResult NetworkOp::verifyRegions() { return verifyScaffolding(*getBody()); }

} // namespace mpk::graph
