#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_MBARRIER_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_MBARRIER_H

#include "runtime/vgpu/machine/Mbarriers.h"

namespace mpk::vgpu {

/// The handler of an instruction that each thread executes on its own.
template <void (*Operation)(const Issuer &)>
const Op *forEachThread(Warp &warp, const Op *op, Mask lanes) {
  for (int lane : SetBits(lanes))
    Operation({&warp, op, lane});
  return op + 1;
}

/// The valid mbarrier whose address, in the op's space, is in the two operands from `slot` on.
Mbarrier &locateMbarrier(const Issuer &by, int slot);

} // namespace mpk::vgpu

#endif
