#include "runtime/tasks/Matrix.h"

#include "runtime/quant/Codec.h"

#include <fmt/format.h>

namespace mpk {

MatrixFormat MatrixFormat::of(const Buffer &matrix, bool precise) {
  ElementType exact = matrix.packing ? ElementType::BF16 : matrix.type;
  MatrixFormat format{exact, matrix.packing, matrix.columns(), exact, 1};
  if (!precise)
    return format;
  format.terms = exact == ElementType::BF16 ? 3 : 2;
  // Later terms would underflow in f16.
  return format.withoutF16();
}

MatrixFormat MatrixFormat::withoutF16() const {
  MatrixFormat widened = *this;
  // TF32 holds an f16 exactly.
  if (operand == ElementType::F16)
    widened.operand = ElementType::F32;
  return widened;
}

device::RowLayout MatrixFormat::layout() const {
  return packing ? quant::codecOf(packing->code).layout(*packing)
                 : device::denseRowLayout(bytesOf(weight), bytesOf(operand));
}

int64_t MatrixFormat::stepsInSlot(const device::RingLayout &ring) const {
  // Only a packed row is padded to whole k-steps.
  bool suits = packing || (weight == operand && depth % stepDepth() == 0);
  return suits ? ring.stepsInSlot(layout()) : 0;
}

std::string MatrixFormat::rowType() const {
  if (packing)
    return quant::codecOf(packing->code).rowType(*packing, depth);
  return fmt::format("DenseRow<{}, {}, {}>", deviceTypeOf(weight), deviceTypeOf(operand), depth);
}

std::string deviceTypeOf(ElementType type) {
  return type == ElementType::BF16 ? "BF16" : type == ElementType::F16 ? "F16" : "F32";
}

} // namespace mpk
