#include "runtime/tasks/Matrix.h"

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

int64_t MatrixFormat::stepDepth() const {
  return packing ? packing->layout().stepDepth() : kStepBytes / bytesOf(operand);
}

int64_t MatrixFormat::slotSteps(int64_t segmentBytes) const {
  int64_t steps = segmentBytes / kStepBytes;
  if (!packing)
    return weight == operand && rowBytes() % kStepBytes == 0 ? steps : 0;
  // Scales take the padding of a slot's rows, and if that is too little, some of their steps.
  int64_t blocks = steps / device::PackedLayout::kBlockSteps;
  while (blocks * packing->layout().blockBytes() > segmentBytes + device::kRingPaddingBytes)
    blocks /= 2;
  return blocks * device::PackedLayout::kBlockSteps;
}

std::string MatrixFormat::rowType() const {
  if (!packing)
    return fmt::format("DenseRow<{}, {}, {}>", deviceTypeOf(weight), deviceTypeOf(operand), depth);
  constexpr std::string_view kCodes[] = {"Int4", "Int8", "Fp8"};
  return fmt::format("PackedRow<{}, {}, {}, {}>", kCodes[static_cast<int>(packing->code)],
                     packing->scaleDepth, packing->hasZeros, depth);
}

std::string deviceTypeOf(ElementType type) {
  return type == ElementType::BF16 ? "BF16" : type == ElementType::F16 ? "F16" : "F32";
}

} // namespace mpk
