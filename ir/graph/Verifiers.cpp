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
  if (!number || isPositive(number))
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
  int64_t turned = frequencies ? turnedDimensions(frequencies, size) : size;
  if (turned > size)
    return op->emitOpError("expected at most ") << size << " dimensions to turn, found " << turned;
  if (ArrayAttr radians = frequencies ? frequencies.getRadians() : nullptr;
      radians && std::ssize(radians) != turned / 2)
    return op->emitOpError("expected radians for ")
           << turned / 2 << " pairs, found " << radians.size();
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
  return expectPositive(op, "epsilon", epsilon);
}

LogicalResult verifyCap(Operation *op, std::optional<Activation> function, FloatAttr cap) {
  if ((function == Activation::SoftCap) != bool(cap))
    return op->emitOpError("expected a cap with soft_cap, and with no other function");
  return expectPositive(op, "cap", cap);
}

/// For a matrix that only the products can read.
LogicalResult verifyMultiplied(Operation *op) {
  RankedTensorType type = tensorTypeOf(op->getResult(0));
  if (type.getRank() != 2 || !llvm::all_of(type.getShape(), isExtent) || type.getEncoding())
    return op->emitOpError("expected a matrix with dimensions from 1 to ")
           << kMaxExtent << ", found " << type;
  for (Operation *user : op->getUsers())
    if (!isa<ExpertsOp, ShareOp>(user) && (isa<StackOp>(op) || !isa<LinearOp, StackOp>(user)))
      return op->emitOpError("cannot be used by ") << user->getName();
  return success();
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
  if (isa<TokensOp, WeightOp, DequantizeOp, StackOp, ShareOp>(op))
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

bool isSize(IntegerAttr number) {
  return number.getType().isSignlessInteger(64) && isExtent(number.getInt());
}

bool isSelection(ArrayRef<int64_t> rows) {
  return rows.size() == 3 && rows[0] >= 0 && rows[0] < kMaxExtent && isExtent(rows[1]) &&
         isExtent(rows[2]) && rows[1] <= rows[2];
}

bool areSpeeds(ArrayAttr radians) {
  return llvm::all_of(radians, [](Attribute speed) {
    auto real = dyn_cast<FloatAttr>(speed);
    return real && real.getType().isF32() && real.getValue().isFinite();
  });
}

} // namespace

LogicalResult FrequenciesAttr::verify(function_ref<InFlightDiagnostic()> emitError, FloatAttr theta,
                                      FloatAttr factor, FloatAttr lowTurns, FloatAttr highTurns,
                                      IntegerAttr originalContext, ArrayAttr radians,
                                      ArrayAttr longRadians, IntegerAttr dimensions,
                                      FloatAttr amplitude) {
  if (dimensions && (!isSize(dimensions) || dimensions.getInt() % 2 != 0))
    return emitError() << "expected an even number of dimensions, found " << dimensions;
  if (amplitude && (!amplitude.getType().isF32() || !isPositive(amplitude)))
    return emitError() << "expected a finite, positive amplitude of type f32, found " << amplitude;
  if (longRadians && (!radians || longRadians.size() != radians.size() || !areSpeeds(longRadians) ||
                      !originalContext || !isSize(originalContext)))
    return emitError() << "expected long_radians with as many radians, and an original_context";
  if (radians) {
    if (theta || factor || lowTurns || highTurns || (originalContext && !longRadians) ||
        !areSpeeds(radians))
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
  if (!isSize(originalContext))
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

LogicalResult DequantizeOp::verify() {
  if (!llvm::all_of(getTensors(), [](Value tensor) { return tensor.getDefiningOp<WeightOp>(); }))
    return emitOpError("expected stored weights as its tensors");
  if (auto rows = getRows(); rows && !isSelection(*rows))
    return emitOpError("expected rows as [first, run, every] with run at most every, found [")
           << *rows << "]";
  return verifyMultiplied(*this);
}

LogicalResult StackOp::verify() {
  if (getPieces().empty())
    return emitOpError("expected pieces, found none");
  Value first = getPieces().front();
  auto isLikeFirst = [&](Value piece) {
    auto own = piece.getDefiningOp<DequantizeOp>();
    auto other = first.getDefiningOp<DequantizeOp>();
    return piece.getType() == first.getType() &&
           (other ? own && !own.getRows() && own.getFormat() == other.getFormat() &&
                        own.getTensors().size() == other.getTensors().size()
                  : bool(piece.getDefiningOp<WeightOp>()));
  };
  RankedTensorType piece = tensorTypeOf(first);
  if (piece.getRank() < 2 || !llvm::all_of(getPieces(), isLikeFirst))
    return emitOpError("expected pieces of one type: stored matrices, or whole quantised ones of "
                       "one format");
  if (failed(verifyMultiplied(*this)))
    return failure();
  if (getType().getElementType() != piece.getElementType())
    return emitOpError("expected the element type of its pieces");
  auto rows = static_cast<int64_t>(getPieces().size());
  for (int64_t extent : piece.getShape().drop_back())
    if (llvm::MulOverflow(rows, extent, rows) || !isExtent(rows))
      return emitOpError("expected pieces with at most ") << kMaxExtent << " rows in all";
  return expectShape(*this, "a result", getResult(), {rows, widthOf(first)});
}

LogicalResult EmbeddingOp::verify() {
  if (Value positions = getPositions();
      positions && (failed(expectRank(*this, "positions", positions, 2)) ||
                    failed(expectWidth(*this, "positions", positions, widthOf(getResult())))))
    return failure();
  return failure(failed(expectRank(*this, "a table", getTable(), 2)) ||
                 failed(expectWidth(*this, "a result", getResult(), widthOf(getTable()))) ||
                 failed(expectPositive(*this, "scale", getScaleAttr())));
}

LogicalResult RmsNormOp::verify() {
  return failure(
      failed(expectRank(*this, "a weight", getWeight(), 1)) ||
      failed(expectDivisor(*this, "a weight's width", widthOf(getWeight()), "input", getInput())) ||
      failed(expectWidth(*this, "a residual", getResidual(), widthOf(getInput()))) ||
      failed(expectPositive(*this, "epsilon", getEpsilonAttr())));
}

LogicalResult LayerNormOp::verify() {
  return failure(failed(expectShape(*this, "a weight", getWeight(), {widthOf(getInput())})) ||
                 failed(expectShape(*this, "a bias", getBias(), {widthOf(getInput())})) ||
                 failed(expectPositive(*this, "epsilon", getEpsilonAttr())));
}

LogicalResult ActivationOp::verify() { return verifyCap(*this, getFunction(), getCapAttr()); }

LogicalResult ExpertsOp::verify() {
  int64_t experts = widthOf(getRouter());
  int64_t width = widthOf(getInput());
  if (experts > kMaxExperts)
    return emitOpError("expected at most ") << kMaxExperts << " experts, found " << experts;
  if (int64_t most = std::min(experts, kMaxTopK); std::cmp_greater(getTopK(), most))
    return emitOpError("expected a top_k of at most ") << most << ", found " << getTopK();
  if (failed(expectRank(*this, "a down", getDown(), 2)))
    return failure();
  int64_t hidden = widthOf(getDown());
  return failure(
      failed(expectShape(*this, "a gate_up", getGateUp(), {experts * 2 * hidden, width})) ||
      failed(expectShape(*this, "a down", getDown(), {experts * width, hidden})) ||
      failed(expectWidth(*this, "a residual", getResidual(), width)) ||
      failed(verifyCap(*this, getActivation(), {})));
}

LogicalResult LinearOp::verify() {
  if (failed(expectRank(*this, "a weight", getWeight(), 2)))
    return failure();
  if (getGateBias() && !getGate())
    return emitOpError("expected a gate with a gate_bias, found none");
  if (int(bool(getNormBias())) + int(getUnitOffset()) > int(bool(getNorm())))
    return emitOpError("expected a norm with a norm_bias or a unit_offset, and not both");
  if (getGate() && getGate().getType() != getWeight().getType())
    return emitOpError("expected a gate of type ")
           << getWeight().getType() << ", found " << getGate().getType();
  int64_t inputs = widthOf(getInput());
  int64_t outputs = tensorTypeOf(getWeight()).getDimSize(0);
  return failure(failed(expectShape(*this, "a weight", getWeight(), {outputs, inputs})) ||
                 failed(expectShape(*this, "a bias", getBias(), {outputs})) ||
                 failed(expectShape(*this, "a norm", getNorm(), {inputs})) ||
                 failed(expectShape(*this, "a norm_bias", getNormBias(), {inputs})) ||
                 failed(verifyCap(*this, getActivation(), getCapAttr())) ||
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
  if (getUnitOffset() && !getQueryNorm() && !getKeyNorm())
    return emitOpError("expected a norm with a unit_offset, found none");
  if (widthOf(getQuery()) % widthOf(getKey()) != 0)
    return emitOpError("expected a multiple of the ")
           << widthOf(getKey()) / size << " KV heads as query heads, found "
           << widthOf(getQuery()) / size;
  return failure(failed(expectWidth(*this, "a value", getValue(), widthOf(getKey()))) ||
                 failed(expectWidth(*this, "a result", getResult(), widthOf(getQuery()))) ||
                 failed(expectShape(*this, "a query_norm", getQueryNorm(), {size})) ||
                 failed(expectShape(*this, "a key_norm", getKeyNorm(), {size})) ||
                 failed(expectPositive(*this, "scale", getScaleAttr())) ||
                 failed(expectPositive(*this, "soft_cap", getSoftCapAttr())) ||
                 failed(verifyEpsilon(*this, getEpsilonAttr(), getQueryNorm() || getKeyNorm())));
}

} // namespace mpk::graph
