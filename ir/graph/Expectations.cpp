#include "ir/graph/Expectations.h"

#include <cmath>
#include <llvm/Support/Format.h>
#include <llvm/Support/ScopedPrinter.h>

using namespace mlir;

namespace mpk::graph {

bool isExtent(int64_t extent) { return extent >= 1 && extent <= kMaxExtent; }

bool isPositive(FloatAttr number) {
  return std::isfinite(number.getValueAsDouble()) && number.getValueAsDouble() > 0;
}

std::string toText(FloatAttr number) {
  return llvm::to_string(llvm::format("%g", number.getValueAsDouble()));
}

LogicalResult expectPositive(Operation *op, StringRef what, FloatAttr number) {
  if (!number || isPositive(number))
    return success();
  return op->emitOpError("expected a finite, positive ") << what << ", found " << toText(number);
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

LogicalResult expectEpsilon(Operation *op, FloatAttr epsilon, bool hasNorm) {
  if (hasNorm && !epsilon)
    return op->emitOpError("expected an epsilon with a norm, found none");
  if (!hasNorm && epsilon)
    return op->emitOpError("expected a norm with an epsilon, found none");
  return success();
}

} // namespace mpk::graph
