#include "ir/graph/Graph.h"

#include <cmath>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Format.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/ScopedPrinter.h>

using namespace mlir;

namespace mpk::graph {
namespace {

bool isExtent(int64_t extent) { return extent >= 1 && extent <= kMaxExtent; }

bool isPositive(FloatAttr number) {
  return std::isfinite(number.getValueAsDouble()) && number.getValueAsDouble() > 0;
}

std::string text(FloatAttr number) {
  return llvm::to_string(llvm::format("%g", number.getValueAsDouble()));
}

bool isActivation(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 2 && tensor.getElementType().isF32() &&
         !tensor.getEncoding() && tensor.isDynamicDim(0) && isExtent(tensor.getDimSize(1));
}

LogicalResult expectPositive(Operation *op, StringRef what, FloatAttr number) {
  if (isPositive(number))
    return success();
  return op->emitOpError("expected a finite, positive ") << what << ", found " << text(number);
}

LogicalResult expectWidth(Operation *op, StringRef what, Value value, int64_t width) {
  if (!value || widthOf(value) == width)
    return success();
  return op->emitOpError("expected ")
         << what << " of width " << width << ", found " << widthOf(value);
}

LogicalResult expectShape(Operation *op, StringRef what, Value weight, ArrayRef<int64_t> shape) {
  if (!weight || tensorTypeOf(weight).getShape() == shape)
    return success();
  return op->emitOpError("expected ") << what << " of shape [" << shape << "], found ["
                                      << tensorTypeOf(weight).getShape() << "]";
}

LogicalResult expectRank(Operation *op, StringRef what, Value weight, int64_t rank) {
  if (tensorTypeOf(weight).getRank() == rank)
    return success();
  return op->emitOpError("expected ")
         << what << " of rank " << rank << ", found [" << tensorTypeOf(weight).getShape() << "]";
}

LogicalResult expectDivisor(Operation *op, StringRef what, int64_t divisor, StringRef whole,
                            Value value) {
  if (divisor > 0 && widthOf(value) % divisor == 0)
    return success();
  return op->emitOpError("expected ") << what << " that divides the " << whole << "'s width "
                                      << widthOf(value) << ", found " << divisor;
}

LogicalResult verifyHeadSize(Operation *op, int64_t size, FrequenciesAttr frequencies) {
  if (ArrayAttr radians = frequencies ? frequencies.getRadians() : nullptr;
      radians && std::ssize(radians) != size / 2)
    return op->emitOpError("expected radians for ")
           << size / 2 << " pairs, found " << radians.size();
  if (size % 2 == 0 && size <= kMaxHeadSize)
    return success();
  return op->emitOpError("expected an even head size of at most ")
         << kMaxHeadSize << ", found " << size;
}

LogicalResult verifyEpsilon(Operation *op, FloatAttr epsilon, bool hasNorm) {
  if (hasNorm && !epsilon)
    return op->emitOpError("expected an epsilon with a norm, found none");
  if (!hasNorm && epsilon)
    return op->emitOpError("expected a norm with an epsilon, found none");
  return epsilon ? expectPositive(op, "epsilon", epsilon) : success();
}

/// Only a `graph.weight` or a linalg op may give a static shape, so every weight comes from one.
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
  if (isa<TokensOp, WeightOp>(op))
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

} // namespace

LogicalResult FrequenciesAttr::verify(function_ref<InFlightDiagnostic()> emitError, FloatAttr theta,
                                      FloatAttr factor, FloatAttr lowTurns, FloatAttr highTurns,
                                      IntegerAttr originalContext, ArrayAttr radians) {
  if (radians) {
    auto isSpeed = [](Attribute speed) {
      auto real = dyn_cast<FloatAttr>(speed);
      return real && real.getType().isF32() && real.getValue().isFinite();
    };
    if (theta || factor || lowTurns || highTurns || originalContext ||
        !llvm::all_of(radians, isSpeed))
      return emitError() << "expected radians alone, each a finite f32";
    return success();
  }
  if (!theta)
    return emitError() << "expected theta or radians, found neither";
  std::pair<StringRef, FloatAttr> numbers[] = {
      {"theta", theta}, {"factor", factor}, {"low_turns", lowTurns}, {"high_turns", highTurns}};
  for (auto [name, number] : numbers) {
    if (number && !number.getType().isF64())
      return emitError() << "expected " << name << " of type f64, found " << number.getType();
    if (number && !isPositive(number))
      return emitError() << "expected a finite, positive " << name << ", found " << text(number);
  }
  if (theta.getValueAsDouble() < 1)
    return emitError() << "expected a theta of at least 1, found " << text(theta);
  if (!lowTurns && !highTurns && !originalContext)
    return success();
  if (!factor || !lowTurns || !highTurns || !originalContext)
    return emitError() << "expected factor, low_turns, high_turns and original_context together, "
                          "found only some";
  if (lowTurns.getValueAsDouble() >= highTurns.getValueAsDouble())
    return emitError() << "expected low_turns below high_turns, found " << text(lowTurns) << " and "
                       << text(highTurns);
  if (!originalContext.getType().isSignlessInteger(64) || !isExtent(originalContext.getInt()))
    return emitError() << "expected an original_context of type i64 from 1 to " << kMaxExtent
                       << ", found " << originalContext;
  return success();
}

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

LogicalResult ModelOp::verifyRegions() {
  for (Operation &op : *getBody())
    if (isScaffolding(&op) && failed(verifyScaffolding(&op)))
      return failure();
  return success();
}

LogicalResult PositionsOp::verify() { return expectWidth(*this, "a result", getResult(), 1); }

LogicalResult TokensOp::verify() {
  if (getType().isDynamicDim(0) && !getType().getEncoding())
    return success();
  return emitOpError("expected the type tensor<?xi32>, found ") << getType();
}

LogicalResult WeightOp::verify() {
  if (getName().empty() || !llvm::json::isUTF8(getName()))
    return emitOpError("expected a name in UTF-8 that is not empty, found ") << getNameAttr();
  ArrayRef<int64_t> shape = getType().getShape();
  if (isa<ModelOp>((*this)->getParentOp()) && !llvm::all_of(shape, isExtent))
    return emitOpError("expected dimensions from 1 to ")
           << kMaxExtent << ", found [" << shape << "]";
  if (getType().getEncoding())
    return emitOpError("expected no encoding, found ") << getType().getEncoding();
  return success();
}

LogicalResult EmbeddingOp::verify() {
  return failure(failed(expectRank(*this, "a table", getTable(), 2)) ||
                 failed(expectWidth(*this, "a result", getResult(), widthOf(getTable()))));
}

LogicalResult RmsNormOp::verify() {
  return failure(
      failed(expectRank(*this, "a weight", getWeight(), 1)) ||
      failed(expectDivisor(*this, "a weight's width", widthOf(getWeight()), "input", getInput())) ||
      failed(expectPositive(*this, "epsilon", getEpsilonAttr())));
}

LogicalResult LinearOp::verify() {
  if (failed(expectRank(*this, "a weight", getWeight(), 2)))
    return failure();
  if (getGateBias() && !getGate())
    return emitOpError("expected a gate with a gate_bias, found none");
  if (getGate() && getGate().getType() != getWeight().getType())
    return emitOpError("expected a gate of type ")
           << getWeight().getType() << ", found " << getGate().getType();
  int64_t inputs = widthOf(getInput());
  int64_t outputs = tensorTypeOf(getWeight()).getDimSize(0);
  return failure(failed(expectShape(*this, "a weight", getWeight(), {outputs, inputs})) ||
                 failed(expectShape(*this, "a bias", getBias(), {outputs})) ||
                 failed(expectShape(*this, "a norm", getNorm(), {inputs})) ||
                 failed(expectShape(*this, "a gate_bias", getGateBias(), {outputs})) ||
                 failed(expectWidth(*this, "a residual", getResidual(), outputs)) ||
                 failed(expectWidth(*this, "a result", getResult(), outputs)) ||
                 failed(verifyEpsilon(*this, getEpsilonAttr(), getNorm() != nullptr)));
}

LogicalResult RotaryOp::verify() {
  return failure(failed(verifyHeadSize(*this, getHeadSize(), getFrequencies())) ||
                 failed(expectDivisor(*this, "a head size", getHeadSize(), "input", getInput())));
}

LogicalResult AttentionOp::verify() {
  int64_t size = getHeadSize();
  if (failed(verifyHeadSize(*this, size, getRotaryAttr())) ||
      failed(expectDivisor(*this, "a head size", size, "query", getQuery())) ||
      failed(expectDivisor(*this, "a head size", size, "key", getKey())))
    return failure();
  if (widthOf(getQuery()) % widthOf(getKey()) != 0)
    return emitOpError("expected a multiple of the ")
           << widthOf(getKey()) / size << " KV heads as query heads, found "
           << widthOf(getQuery()) / size;
  return failure(failed(expectWidth(*this, "a value", getValue(), widthOf(getKey()))) ||
                 failed(expectWidth(*this, "a result", getResult(), widthOf(getQuery()))) ||
                 failed(expectShape(*this, "a query_norm", getQueryNorm(), {size})) ||
                 failed(expectShape(*this, "a key_norm", getKeyNorm(), {size})) ||
                 failed(expectPositive(*this, "scale", getScaleAttr())) ||
                 failed(verifyEpsilon(*this, getEpsilonAttr(), getQueryNorm() || getKeyNorm())));
}

} // namespace mpk::graph
