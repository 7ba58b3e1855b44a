// The part of WarpClock that times `wgmma`. The figures are fitted to others' probes of an H100:
// see docs/virtual-gpu.md.

#include "runtime/vgpu/instructions/WarpgroupOperands.h"
#include "runtime/vgpu/timed/WarpClock.h"

#include <cmath>

namespace mpk::vgpu {
namespace {

constexpr U32 kRows = 64;
constexpr U32 kDepth = 16;
constexpr U32 kElementBytes = 2;
/// Between two `wgmma` of one warp. Another warp's can fill it.
constexpr Cycle kGapCycles = 8;
/// From the end of a `wgmma`'s work until a wait for it ends, besides a second pass over its sums.
constexpr Cycle kDrainCycles = 70;

} // namespace

/// Each warp takes its partition's tensor core, and a quarter of the reads of shared memory.
void WarpClock::multiply(const Op *op, const Cost &cost) {
  // Other results come within a few cycles, and to look at every accumulator is slow.
  if (scoreboard.hasLoadsAfter(now))
    for (int index = 1; index <= appendixCountOf(op); ++index)
      now = std::max(now, scoreboard.await((&cost)[index]));
  now = std::max(now, now.until(productBegan));
  issue(cost);

  const Timing &timing = around.timing;
  U32 columns = U32(op->immediate);
  double flopsPerCycle = 1e6 * timing.tensorTeraflops / timing.clockMegahertz / warp.launch.smCount;
  U32 tensorCycles = U32(std::ceil(2 * kRows * kDepth * columns / flopsPerCycle));
  U32 readCycles = (columns + (op->mode & kProductHasFragment ? 0 : kRows)) * kDepth *
                   kElementBytes / kLineBytes;
  Cycle start = std::max(now.cycle(), productEnded + kGapCycles);
  Cycle length = std::max(tensorCycles, readCycles);
  productEnded = std::max(start + length, units[Cost::TensorCore].reserve(start, tensorCycles) + 1);
  if (U32 own = (readCycles + warp.index % kWarpgroupWarps) / kWarpgroupWarps)
    productEnded = std::max(productEnded, dataPath.reserve(start, own) + 1);
  productBegan = productEnded - length;
  productsDone = productEnded + kDrainCycles + tensorCycles;
}

void WarpClock::awaitProducts(U64 sparedGroups) {
  for (; productGroups.size() > sparedGroups; productGroups.pop_front())
    now = std::max(now, now.until(productGroups.front()));
}

} // namespace mpk::vgpu
