// The verifiers of attention, its states and rotary.

#include "ir/graph/Expectations.h"

using namespace mlir;

namespace mpk::graph {
namespace {

bool isSize(IntegerAttr number) {
  return number.getType().isSignlessInteger(64) && isExtent(number.getInt());
}

bool areSpeeds(ArrayAttr radians) {
  return llvm::all_of(radians, [](Attribute speed) {
    auto real = dyn_cast<FloatAttr>(speed);
    return real && real.getType().isF32() && real.getValue().isFinite();
  });
}

LogicalResult verifyHeadSize(Operation *op, int64_t size, FrequenciesAttr frequencies) {
  int64_t rotated = frequencies ? rotatedDimensions(frequencies, size) : size;
  if (rotated > size)
    return op->emitOpError("expected at most ")
           << size << " dimensions to rotate, found " << rotated;
  if (ArrayAttr radians = frequencies ? frequencies.getRadians() : nullptr;
      radians && std::ssize(radians) != rotated / 2)
    return op->emitOpError("expected radians for ")
           << rotated / 2 << " pairs, found " << radians.size();
  if (size % 2 == 0 && size <= kMaxHeadSize)
    return success();
  return op->emitOpError("expected an even head size of at most ")
         << kMaxHeadSize << ", found " << size;
}

LogicalResult verifyCaches(AttentionOp op) {
  Value keys = op.getKeyCache();
  Value values = op.getValueCache();
  if (!keys && !values)
    return success();
  if (!keys || !values || keys.getType() != values.getType())
    return op.emitOpError("expected a key_cache and a value_cache of one type");
  int64_t size = op.getHeadSizeAttr().getInt();
  RankedTensorType position = cast<PagedType>(keys.getType()).getPosition();
  if (auto expected = position.clone({widthOf(op.getKey()) / size, size}); position != expected)
    return op.emitOpError("expected caches of ") << expected << ", found " << position;
  return success();
}

} // namespace

LogicalResult PagedType::verify(function_ref<InFlightDiagnostic()> emitError,
                                RankedTensorType position) {
  if (position.getRank() != 2 || !llvm::all_of(position.getShape(), isExtent) ||
      position.getEncoding() ||
      !isa<BFloat16Type, Float16Type, Float32Type>(position.getElementType()))
    return emitError() << "expected heads by head size of bf16, f16 or f32, found " << position;
  return success();
}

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
      return emitError() << "expected a finite, positive " << name << ", found " << toText(number);
  }
  if (theta.getValueAsDouble() < 1)
    return emitError() << "expected a theta of at least 1, found " << toText(theta);
  if (!lowTurns && !highTurns && !originalContext)
    return success();
  if (!factor || !lowTurns || !highTurns || !originalContext)
    return emitError() << "expected factor, low_turns, high_turns and original_context together, "
                          "found only some";
  if (lowTurns.getValueAsDouble() >= highTurns.getValueAsDouble())
    return emitError() << "expected low_turns below high_turns, found " << toText(lowTurns)
                       << " and " << toText(highTurns);
  if (!isSize(originalContext))
    return emitError() << "expected an original_context of type i64 from 1 to " << kMaxExtent
                       << ", found " << originalContext;
  return success();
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
                 failed(verifyCaches(*this)) ||
                 failed(expectEpsilon(*this, getEpsilonAttr(), getQueryNorm() || getKeyNorm())));
}

} // namespace mpk::graph
