#ifndef MPK_RUNTIME_VGPU_TIMED_OMISSION_H
#define MPK_RUNTIME_VGPU_TIMED_OMISSION_H

#include "runtime/vgpu/decode/Draft.h"

namespace mpk::vgpu {

/// Makes every `mma` and `wgmma` add zero to its sums, and leaves out the loads and the arithmetic
/// that serve only its factors. All keep their costs, and their addresses are still computed.
void omitProducts(Draft &draft, const std::vector<Cost> &costs);

} // namespace mpk::vgpu

#endif
