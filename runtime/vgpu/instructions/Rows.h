#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_ROWS_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_ROWS_H

#include "runtime/vgpu/decode/Isa.h"
#include "runtime/vgpu/machine/Warp.h"

#include <cstring>

namespace mpk::vgpu {

/// A vector of any length; the compiler splits it to fit the instruction set.
template <typename T, int Count>
using Vector __attribute__((ext_vector_type(Count))) = T;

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

MPK_INLINE Lanes select(Mask lanes, Lanes chosen, Lanes others) {
  return (loadAs<Lanes>(kLaneBit.data()) & lanes) != 0 ? chosen : others;
}

MPK_INLINE void writeLanes(Row &row, Lanes values, Mask lanes) {
  if (lanes == kAllLanes)
    storeAs(&row, values);
  else
    storeAs(&row, select(lanes, values, loadAs<Lanes>(&row)));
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
