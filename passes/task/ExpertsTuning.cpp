#include "passes/task/ExpertsTuning.h"

#include "passes/task/SharedMemory.h"
#include "runtime/tasks/Experts.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

/// A task has these of each chosen expert, so it is worth having with fewer than a linear's.
constexpr int64_t kFewestColumns = 2;
/// Those of an iteration, whose weights and activations are all in registers at once.
constexpr int64_t kMostFragments = 4;
/// A task's few columns leave its slots part empty. Where an SM's share of memory is faster than
/// this, the loaders cannot fill such slots quickly enough.
constexpr int64_t kMostRingGigabytesPerSecond = 28;

std::optional<RingLayout> ringFor(const MatrixFormat &format, const CompileOptions &options) {
  const Target &target = options.target;
  std::optional<RingLayout> ring = tuneRing(options);
  bool keepsUp = target.gigabytesPerSecond <= kMostRingGigabytesPerSecond * target.smCount;
  // Four-bit rows fill even less of a slot, and decoding them from one makes the kernel spill.
  bool suits = format.fragments() <= 2;
  return ring && keepsUp && suits && format.stepsInSlot(*ring) != 0 ? ring : std::nullopt;
}

} // namespace

LinearChoice tuneExperts(const LinearProblem &half, int64_t experts, int64_t topK,
                         const CompileOptions &options) {
  const MatrixFormat &format = half.format;
  int64_t tasks = std::clamp<int64_t>(half.width / kFewestColumns, 1, options.workers);
  int64_t tiles = divideUp(divideUp(half.width, tasks), device::tileColumns(half.isGated));
  int64_t steps = divideUp(format.depth, format.stepDepth());
  std::optional<RingLayout> ring = ringFor(format, options);
  // Beside a ring, a warp's weights do not stay in registers, which leaves room for twice the
  // activations unless there is decoding or splitting to do. An iteration is then within one slot.
  bool hasRoom = ring && !format.packing && format.terms == 1;
  int64_t iterationSteps = kMostFragments * (hasRoom ? 2 : 1) / format.fragments();
  int64_t slotSteps = ring ? format.stepsInSlot(*ring) : 0;

  // One row's experts keep all warps busy.
  ExpertsLayout layout{.experts = uint32_t(experts),
                       .topK = uint32_t(topK),
                       .rows = device::kMaxRows,
                       .passTiles = 1,
                       .slices = uint32_t(powerOfTwoBelow(device::kWarps / topK))};
  while (layout.slices > 1 && layout.sharedBytes() > taskSharedBudget(options))
    layout.slices /= 2;
  // Warps share out K, unless that leaves each too little of it.
  auto isThin = [&] {
    return ring ? std::min(steps, slotSteps) < iterationSteps * layout.slices &&
                      2 * layout.passTiles <= ring->slots
                : steps < 8 * layout.slices;
  };
  while (layout.slices > 1 && layout.passTiles < tiles && isThin()) {
    layout.slices /= 2;
    layout.passTiles *= 2;
  }
  layout.slices = std::min<int64_t>(layout.slices, powerOfTwoBelow(steps));
  int64_t ownSteps = divideUp(steps, layout.slices);
  if (ring) {
    layout.slices = std::min<int64_t>(layout.slices, slotSteps);
    ownSteps = std::min(powerOfTwoAbove(ownSteps), slotSteps / layout.slices);
  }

  std::map<std::string, Parameter> parameters = parametersOf(ring);
  parameters.insert({{"tiles", layout.passTiles},
                     {"slices", layout.slices},
                     {"steps", std::min(iterationSteps, ownSteps)}});
  return {tasks, parameters};
}

} // namespace mpk
