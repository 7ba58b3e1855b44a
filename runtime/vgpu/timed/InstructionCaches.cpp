#include "runtime/vgpu/timed/InstructionCaches.h"

#include "runtime/vgpu/Timing.h"

namespace mpk::vgpu {
namespace {

// docs/virtual-gpu.md has the source of each.
constexpr U64 kPartitionBytes = 16 << 10;
constexpr U64 kGroupBytes = 128 << 10;
constexpr U32 kSmsPerGroup = 16;
/// A launch starts with so much of its code in each group's cache.
constexpr U32 kPreloadedLines = (64 << 10) / kLineBytes;
constexpr U32 kLinesAhead = 8;
constexpr Cycle kSmCacheCycles = 20;
constexpr Cycle kGroupCacheCycles = 105;

} // namespace

void InstructionCaches::beginLaunch(const Kernel &kernel) {
  if (std::exchange(heldKernel, kernel.serialNumber) == kernel.serialNumber) {
    std::ranges::for_each(ofPartitions, &Level::clear);
    std::ranges::for_each(ofSms, &Level::clear);
    return;
  }
  codeLines = kernel.costs.back().codeLine + 1;
  ofPartitions.assign(size_t(smCount) * kPartitions, {codeLines, kPartitionBytes});
  ofSms.assign(smCount, {codeLines, U64(timing.instructionCacheBytes)});
  Level preloaded(codeLines, kGroupBytes);
  for (U32 line = 0; line < std::min(codeLines, kPreloadedLines); ++line)
    preloaded.fill(line, 0, 0);
  ofGroups.assign(roundUp(smCount, kSmsPerGroup) / kSmsPerGroup, preloaded);
}

Cycle InstructionCaches::fetchFromSm(U32 sm, Level &nearest, U32 line, Cycle now, bool jumps) {
  Level &ofSm = ofSms[sm];
  for (U32 ahead = line; ahead < std::min(line + 1 + kLinesAhead, codeLines); ++ahead)
    if (!ofSm.holds(ahead))
      ofSm.fill(ahead, now, fetchFromGroup(sm, ahead, now));
  Cycle arrival = ofSm.arrival(line, now) + (jumps ? kSmCacheCycles : 0);
  nearest.fill(line, now, arrival);
  return arrival;
}

Cycle InstructionCaches::fetchFromGroup(U32 sm, U32 line, Cycle now) {
  Level &ofGroup = ofGroups[sm / kSmsPerGroup];
  if (!ofGroup.holds(line))
    ofGroup.fill(line, now, memory.fetchCode(sm, line, now));
  return ofGroup.arrival(line, now) + kGroupCacheCycles;
}

} // namespace mpk::vgpu
