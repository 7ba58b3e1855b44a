#ifndef MPK_RUNTIME_VGPU_MACHINE_TENSORMAP_H
#define MPK_RUNTIME_VGPU_MACHINE_TENSORMAP_H

#include "runtime/vgpu/Integers.h"

#include <algorithm>

namespace mpk::vgpu {

constexpr int kMostTensorAxes = 5;
constexpr U32 kLargestBox = 256;
/// What a swizzle moves as one.
constexpr U32 kChunkBytes = 16;

/// Where a swizzle over rows of `span` bytes puts a shared address. A span of one chunk is none.
constexpr U32 swizzled(U32 address, U32 span) {
  return address ^ (address >> 3 & (span - kChunkBytes));
}

/// What the virtual driver keeps in a CUtensorMap. Axis 0 is the contiguous one.
struct TensorMap {
  U64 address = 0;
  std::array<U64, kMostTensorAxes> sizes = {};
  /// In bytes. The first is an element's size.
  std::array<U64, kMostTensorAxes> strides = {};
  std::array<U16, kMostTensorAxes> box = {};
  U16 rank = 0;
  U16 swizzleSpan = kChunkBytes;
  U16 sectorsPerFetch = 1;
  std::array<U64, 2> unused = {};
  /// A digest of the rest, so that a map which the driver did not make is noticed.
  U64 seal = 0;

  U64 digest() const;
  bool isIntact() const;
  U32 rowBytes() const { return U32(box[0] * strides[0]); }
  U64 rowCount() const;
};

/// The box of a tensor that one copy names.
struct TensorBox {
  /// The part of one of its rows that lies within the tensor.
  struct Piece {
    U64 address;
    /// In the box, before the swizzle.
    U32 offset;
    U32 bytes;
  };

  TensorMap map;
  std::array<S32, kMostTensorAxes> corner = {};

  U32 bytes() const { return U32(map.rowBytes() * map.rowCount()); }

  template <typename Visit>
  void forEachPiece(Visit visit) const {
    std::array<S64, kMostTensorAxes> first = {};
    std::array<S64, kMostTensorAxes> end = {};
    std::array<U32, kMostTensorAxes> boxStrides = {U32(map.strides[0])};
    for (int axis = 0; axis < map.rank; ++axis) {
      first[axis] = std::max(corner[axis], 0);
      end[axis] = std::min(S64(corner[axis]) + map.box[axis], S64(map.sizes[axis]));
      if (first[axis] >= end[axis])
        return;
      if (axis > 0)
        boxStrides[axis] = boxStrides[axis - 1] * map.box[axis - 1];
    }
    for (std::array<S64, kMostTensorAxes> at = first;;) {
      Piece piece{map.address, 0, U32((end[0] - first[0]) * map.strides[0])};
      for (int axis = 0; axis < map.rank; ++axis) {
        piece.address += at[axis] * map.strides[axis];
        piece.offset += U32(at[axis] - corner[axis]) * boxStrides[axis];
      }
      visit(piece);
      int axis = 1;
      for (; axis < map.rank && ++at[axis] == end[axis]; ++axis)
        at[axis] = first[axis];
      if (axis == map.rank)
        return;
    }
  }
};

} // namespace mpk::vgpu

#endif
