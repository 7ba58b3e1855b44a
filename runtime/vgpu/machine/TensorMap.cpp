#include "runtime/vgpu/machine/TensorMap.h"

#include <bit>
#include <cuda.h>

namespace mpk::vgpu {

U64 TensorMap::digest() const {
  constexpr U64 kMix = 0x9e3779b97f4a7c15;
  auto words = std::bit_cast<std::array<U64, sizeof(CUtensorMap) / sizeof(U64)>>(*this);
  U64 mixed = kMix;
  for (size_t index = 0; index + 1 < words.size(); ++index)
    mixed = std::rotl((mixed ^ words[index]) * kMix, 29);
  return mixed;
}

/// A kernel could forge the seal, so what keeps a copy within its destination is checked again.
bool TensorMap::isIntact() const {
  constexpr U32 kWidestSwizzle = 128;
  return seal == digest() && rank <= kMostTensorAxes && strides[0] <= sizeof(U64) &&
         std::ranges::max(box) <= kLargestBox && rowBytes() % kChunkBytes == 0 &&
         (swizzleSpan == kChunkBytes || swizzleSpan == rowBytes()) &&
         std::has_single_bit(swizzleSpan) && swizzleSpan <= kWidestSwizzle;
}

U64 TensorMap::rowCount() const {
  U64 rows = 1;
  for (int axis = 1; axis < rank; ++axis)
    rows *= box[axis];
  return rows;
}

} // namespace mpk::vgpu
