#include "passes/task/ExpertsTuning.h"

#include "passes/task/SharedMemory.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Experts.h"

#include <algorithm>

namespace mpk {
namespace {

/// A task has these of each chosen expert, so it is worth having with fewer than a linear's.
constexpr int64_t kFewestColumns = 2;
/// The parts of a round. Their weights and activations are all in registers at once.
constexpr int64_t kMostParts = 4;

} // namespace

LinearChoice tuneExperts(const LinearProblem &half, int64_t experts, int64_t topK,
                         const CompileOptions &options) {
  int64_t tasks = std::clamp<int64_t>(half.width / kFewestColumns, 1, options.workers);
  int64_t tiles = divideUp(divideUp(half.width, tasks), half.isGated ? 8 : 16);
  int64_t steps = divideUp(half.format.depth, half.format.stepDepth());

  // One row's experts keep all warps busy.
  ExpertsLayout layout{experts, topK, 1, powerOfTwoBelow(device::kWarps / topK)};
  while (layout.slices > 1 && layout.sharedBytes(device::kMaxRows) > taskSharedBudget(options))
    layout.slices /= 2;
  // Warps share out K, unless it is short.
  while (layout.slices > 1 && layout.tiles < tiles && steps < 8 * layout.slices) {
    layout.slices /= 2;
    layout.tiles *= 2;
  }
  layout.slices = std::min(layout.slices, powerOfTwoBelow(steps));

  int64_t roundSteps = kMostParts / half.format.parts();
  return {tasks,
          {{"experts", experts},
           {"top_k", topK},
           {"tiles", layout.tiles},
           {"slices", layout.slices},
           {"steps", std::min(roundSteps, divideUp(steps, layout.slices))}}};
}

} // namespace mpk
