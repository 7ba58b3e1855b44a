#include "passes/task/PromptTuning.h"

#include "passes/task/SharedMemory.h"
#include "runtime/device/tasks/PromptAttentionLayout.h"
#include "runtime/tasks/CheckedProgram.h"
#include "support/Arithmetic.h"

namespace mpk {
namespace {

bool usesWarpgroups(ElementType operand, const CompileOptions &options) {
  return options.target.arch == kWarpgroupArch && bytesOf(operand) == 2 &&
         options.tuning.find("wgmma") != 0;
}

/// A prompt's tasks also have the ring's slots.
int64_t sharedBudget(const CompileOptions &options) {
  return taskSharedLimit(options.target) - (tuneRing(options) ? sizeof(device::RingControl) : 0);
}

std::map<std::string, Parameter> withFlags(std::map<std::string, Parameter> parameters,
                                           bool isForWarpgroups, const CompileOptions &options) {
  if (tuneRing(options))
    parameters["over_ring"] = 1;
  if (isForWarpgroups)
    parameters["wgmma"] = 1;
  return parameters;
}

int64_t stageBytes(bool isForWarpgroups, const CompileOptions &options) {
  device::TiledLayout withoutStages = {};
  withoutStages.usesWarpgroups = isForWarpgroups;
  int64_t room = sharedBudget(options) - withoutStages.sharedBytes();
  // Without a ring, more would come out of L1, which holds decode's loads in flight.
  int64_t wanted = (tuneRing(options) ? 4 : 3) * int64_t(device::TiledLayout::kMostStageBytes);
  return std::min(wanted, room - room % device::kSwizzleBytes);
}

} // namespace

std::map<std::string, Parameter> tuneTiledLinear(const TiledFormat &format, bool isOnOutputRows,
                                                 const CompileOptions &options) {
  device::TiledLayout layout = {};
  layout.isConverted = format.isConverted;
  layout.usesWarpgroups = true;
  layout.fewestHalfRows = device::kBoxUnit;
  // Converted weights need more slots with `wgmma`, which a small target may not have.
  bool isForWarpgroups =
      usesWarpgroups(format.operand, options) &&
      (!format.isConverted || stageBytes(true, options) >= layout.fewestStageBytes(true));

  // A unit is 16 sums for each thread. `mma.sync` also needs registers for its operands.
  int64_t units = device::kBoxHeights;
  if (!isForWarpgroups) {
    // The loaders take some, and before sm_90 ptxas needs more for the waits at barriers.
    int64_t ringUnits = options.target.arch < kWarpgroupArch ? 2 : 1;
    units -= (tuneRing(options) ? ringUnits : 0) + int(format.isConverted);
  }
  return withFlags({{"stage_bytes", stageBytes(isForWarpgroups, options)},
                    {"half_units", isOnOutputRows ? std::min<int64_t>(units, 2) : units}},
                   isForWarpgroups, options);
}

std::map<std::string, Parameter> tunePromptAttention(ElementType cache, int64_t headSize,
                                                     const CompileOptions &options) {
  device::PromptAttentionLayout layout{.cacheBytes = uint32_t(bytesOf(cache)),
                                       .headSize = uint32_t(headSize),
                                       .valueDimensions = 0,
                                       .tilePositions = 128,
                                       .blockQueries = device::kWarps *
                                                       device::PromptAttentionLayout::kWarpQueries,
                                       .usesWarpgroups = usesWarpgroups(cache, options)};
  // Beside the loaders, or with split operands, a warp has too few registers for a whole head.
  bool hasRegisters = bytesOf(cache) == 2 && (layout.usesWarpgroups || !tuneRing(options));
  layout.valueDimensions = std::clamp<int64_t>(powerOfTwoAbove(headSize), layout.panelDimensions(),
                                               hasRegisters ? 128 : 64);
  int64_t budget = stageBytes(layout.usesWarpgroups, options) + sizeof(device::TiledControl) +
                   (layout.usesWarpgroups ? device::kSwizzleBytes : 0);
  while (layout.sharedBytes() > budget && layout.tilePositions > layout.runPositions())
    layout.tilePositions /= 2;
  while (layout.sharedBytes() > budget &&
         layout.blockQueries > (layout.usesWarpgroups ? device::kGroupRows : 16))
    layout.blockQueries /= 2;
  return withFlags({{"tile", layout.tilePositions},
                    {"queries", layout.blockQueries},
                    {"dimensions", layout.valueDimensions}},
                   layout.usesWarpgroups, options);
}

} // namespace mpk
