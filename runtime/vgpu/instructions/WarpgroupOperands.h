// A `wgmma` is one op that does the work, and appendices that only name its accumulators, as their
// results and again as their sources. The op's `immediate` is N.

#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_WARPGROUPOPERANDS_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_WARPGROUPOPERANDS_H

#include "runtime/vgpu/machine/Warp.h"

namespace mpk::vgpu {

// Where the op's sources start: the predicate scale-d, B's descriptor, and A's or its fragment.
constexpr int kProductAdds = 0;
constexpr int kProductB = 1;
constexpr int kProductA = 3;

// The bits of its `mode`.
constexpr U8 kProductHasFragment = 1;
constexpr U8 kProductNegatesA = 2;
constexpr U8 kProductNegatesB = 4;
constexpr U8 kProductTransposesA = 8;
constexpr U8 kProductTransposesB = 16;

constexpr int kFragmentRegisters = 4;
constexpr int kSumsPerAppendix = 8;

/// A lane has one accumulator for every two columns.
inline int sumCountOf(const Op *product) { return int(product->immediate / 2); }
inline int appendixCountOf(const Op *product) {
  return (sumCountOf(product) + kSumsPerAppendix - 1) / kSumsPerAppendix;
}

/// The handler of a `wgmma` whose product is taken as zero.
const Op *omitWarpgroupProduct(Warp &warp, const Op *op, Mask lanes);

} // namespace mpk::vgpu

#endif
