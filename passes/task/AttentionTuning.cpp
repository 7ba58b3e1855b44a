#include "passes/task/AttentionTuning.h"

#include "passes/task/SharedMemory.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

/// Keys and values together. A task requests its first tile before its wait.
constexpr int64_t kTileKib = 64;
/// A block of queries keeps its outputs in registers.
constexpr int64_t kMostOutputs = int64_t(64) * 128;

} // namespace

AttentionLayout tuneAttention(ElementType cache, int64_t headSize, int64_t kvHeads, int64_t group,
                              int64_t window, const CompileOptions &options) {
  const Tuning &tuning = options.tuning;
  int64_t budget = taskSharedBudget(options);
  int64_t tileBytes = tuning.find("attention_tile_kib").value_or(kTileKib) << 10;
  int64_t positionBytes = 2 * powerOfTwoAbove(headSize) * bytesOf(cache);
  AttentionLayout layout{.cacheBytes = uint32_t(bytesOf(cache)),
                         .headSize = uint32_t(headSize),
                         .group = uint32_t(group),
                         .tilePositions =
                             uint32_t(std::clamp<int64_t>(tileBytes / positionBytes, 16, 256)),
                         .runPositions = 0,
                         .splits = 0,
                         .blockQueries = 8};
  while (layout.tilePositions > 16 && layout.sharedBytes() > budget)
    layout.tilePositions /= 2;

  layout.runPositions = tuning.find("attention_run_tiles").value_or(1) * layout.tilePositions;
  layout.splits = std::clamp(options.workers / kvHeads, int64_t(1),
                             std::min(tuning.find("attention_splits").value_or(kMaxSplits),
                                      divideUp(window, layout.runPositions)));

  layout.blockQueries =
      std::clamp<int64_t>(powerOfTwoAbove(options.maxRows * group), 8,
                          kMostOutputs / std::max<int64_t>(powerOfTwoAbove(headSize), 128));
  while (layout.blockQueries > 8 && layout.sharedBytes() > budget)
    layout.blockQueries /= 2;
  return layout;
}

} // namespace mpk
