// What one instruction's lanes touch, together.

#ifndef MPK_RUNTIME_VGPU_TIMED_FOOTPRINT_H
#define MPK_RUNTIME_VGPU_TIMED_FOOTPRINT_H

#include "runtime/vgpu/machine/Warp.h"

namespace mpk::vgpu {

constexpr U32 kSectorBytes = 32;
constexpr U32 kLineBytes = 128;

/// The address operand of an op.
struct Addresses {
  Addresses(const Warp &warp, const Op *op, int slot, S64 displacement)
      : low(warp.source(op->operands[slot])), high(warp.source(op->operands[slot + 1])),
        displacement(displacement) {}

  U64 operator[](int lane) const { return (U64(high[lane]) << 32 | low[lane]) + displacement; }

  const Row &low;
  const Row &high;
  S64 displacement;
};

/// Lines of global memory. It is reused, to spare the allocation.
class Footprint {
public:
  struct Line {
    U64 number;
    /// A bit for each of its four.
    U8 sectors;
  };

  /// `width` is a power of two up to a sector.
  void coalesce(const Addresses &addresses, Mask lanes, U32 width);
  void clear() {
    lines.clear();
    bytes = 0;
  }
  void add(U64 address, U32 size);

  std::vector<Line> lines;
  /// Distinct ones.
  U32 bytes = 0;
};

/// The passes that shared memory's 32 banks need for accesses of `width` bytes.
U32 countWavefronts(const Addresses &addresses, Mask lanes, U32 width);

} // namespace mpk::vgpu

#endif
