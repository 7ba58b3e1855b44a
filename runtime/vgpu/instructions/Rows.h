#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_ROWS_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_ROWS_H

#include "runtime/vgpu/decode/Isa.h"
#include "runtime/vgpu/machine/Warp.h"

#include <cstring>

namespace mpk::vgpu {

/// A vector of any length; the compiler splits it to fit the instruction set.
template <typename T, int Count>
using Vector __attribute__((ext_vector_type(Count))) = T;

using Quad = Vector<U32, 4>;
using Octet = Vector<U32, 8>;
using Lanes = Vector<U32, kWarpSize>;

alignas(64) constexpr std::array<Mask, kWarpSize> kLaneBit = [] {
  std::array<Mask, kWarpSize> bits = {};
  for (int lane = 0; lane < kWarpSize; ++lane)
    bits[lane] = Mask(1) << lane;
  return bits;
}();

template <typename T>
MPK_INLINE T loadAs(const void *from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
MPK_INLINE void storeAs(void *to, T value) {
  std::memcpy(to, &value, sizeof value);
}

/// For vectors too, which std::isnan is not.
template <typename T>
MPK_INLINE auto isNaN(T value) {
  return value != value; // NOLINT(misc-redundant-expression): only NaN differs from itself.
}

MPK_INLINE Lanes select(Mask lanes, Lanes chosen, Lanes others) {
  return (loadAs<Lanes>(kLaneBit.data()) & lanes) != 0 ? chosen : others;
}

MPK_INLINE void writeLanes(Row &row, Lanes values, Mask lanes) {
  if (lanes == kAllLanes)
    return storeAs(&row, values);
  // If the compiler saw one row here it would use masked stores, which some processors microcode.
  const Row *old = &row;
  asm("" : "+r"(old));
  storeAs(&row, select(lanes, values, loadAs<Lanes>(old)));
}

/// Transposes the 4 x 4 matrix in the lower halves of `m`, and the one in the upper halves.
MPK_INLINE std::array<Octet, 4> transpose(const std::array<Octet, 4> &m) {
  Octet a = __builtin_shufflevector(m[0], m[1], 0, 8, 1, 9, 4, 12, 5, 13);
  Octet b = __builtin_shufflevector(m[0], m[1], 2, 10, 3, 11, 6, 14, 7, 15);
  Octet c = __builtin_shufflevector(m[2], m[3], 0, 8, 1, 9, 4, 12, 5, 13);
  Octet d = __builtin_shufflevector(m[2], m[3], 2, 10, 3, 11, 6, 14, 7, 15);
  return {__builtin_shufflevector(a, c, 0, 1, 8, 9, 4, 5, 12, 13),
          __builtin_shufflevector(a, c, 2, 3, 10, 11, 6, 7, 14, 15),
          __builtin_shufflevector(b, d, 0, 1, 8, 9, 4, 5, 12, 13),
          __builtin_shufflevector(b, d, 2, 3, 10, 11, 6, 7, 14, 15)};
}

/// The rows that an op's results go to. A handler computes all 32 lanes, into scratch rows if only
/// some are wanted.
template <int Count>
class ResultRows {
public:
  MPK_INLINE ResultRows(Warp &warp, const Op *op, Mask lanes) : warp(warp), op(op), lanes(lanes) {
#pragma unroll
    for (int index = 0; index < Count; ++index)
      rows[index] = lanes == kAllLanes ? &warp.result(op->operands[index]) : &warp.scratch[index];
  }

  MPK_INLINE Row &operator[](int index) const { return *rows[index]; }

  MPK_INLINE void commit() const {
    if (lanes == kAllLanes)
      return;
    for (int index = 0; index < Count; ++index)
      writeLanes(warp.result(op->operands[index]), loadAs<Lanes>(&warp.scratch[index]), lanes);
  }

private:
  static_assert(Count <= kScratchRows);

  Warp &warp;
  const Op *op;
  Mask lanes;
  std::array<Row *, Count> rows;
};

/// One lane's value of the two operands from `slot` on.
MPK_INLINE U64 wideSource(const Warp &warp, const Op *op, int slot, int lane) {
  return warp.source(op->operands[slot])[lane] | U64(warp.source(op->operands[slot + 1])[lane])
                                                     << 32;
}

MPK_INLINE void setWideResult(const Warp &warp, const Op *op, int lane, U64 value) {
  warp.result(op->operands[0])[lane] = U32(value);
  warp.result(op->operands[1])[lane] = U32(value >> 32);
}

} // namespace mpk::vgpu

#endif
