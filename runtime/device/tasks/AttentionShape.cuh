#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONSHAPE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONSHAPE_CUH

#include "runtime/device/Fragments.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/AttentionLayout.h"

namespace mpk::device {

/// Below every real score, but finite, so that the difference of two is never NaN.
constexpr float kNoScore = -3.0e38F;

/// Where the splits of attention leave their results for the merge. A row of partials is
/// [KV head][split][query head].
template <typename Config>
struct PartialLayout {
  static constexpr U32 kBytes = AttentionLayout::partialFloats(Config::kHeadSize) * sizeof(float);
  static constexpr U32 kSplitStride = Config::kGroup * kBytes;
  static constexpr U32 kStatisticsOffset = Config::kHeadSize * sizeof(float);

  static MPK_DEVICE U32 offset(U32 kvHead, U32 split, U32 headInGroup) {
    return (kvHead * Config::kSplits + split) * kSplitStride + headInGroup * kBytes;
  }
};

enum class CachePart { Keys, Values };

/// Such a row is complete in split 0, so decode of one short sequence never waits for the merge.
template <typename Config>
MPK_DEVICE bool skipsMerge(const Step &step, U32 position) {
  return Config::kSplits == 1 || (step.segmentCount == 1 && position < Config::kRunPositions);
}

/// Positions and shared memory, in the words of AttentionLayout.
template <typename TaskConfig>
struct AttentionShape {
  using Config = TaskConfig;
  using Cache = typename Config::Cache;

  static MPK_DEVICE constexpr AttentionLayout layout() {
    return {.cacheBytes = Cache::kBytes,
            .headSize = Config::kHeadSize,
            .group = Config::kGroup,
            .tilePositions = Config::kTilePositions,
            .runPositions = Config::kRunPositions,
            .splits = Config::kSplits,
            .blockQueries = Config::kBlockQueries};
  }

  static constexpr U32 kPaddedHead = layout().paddedHead();
  static constexpr U32 kTile = Config::kTilePositions;
  static constexpr U32 kTilesPerRun = Config::kRunPositions / kTile;
  static constexpr U32 kQueries = Config::kBlockQueries;
  static_assert(Config::kWindow == 0 ||
                    (Config::kSplits - 1) * Config::kRunPositions < Config::kWindow,
                "a full window has positions in every split, as stealing and the merge assume");

  static MPK_DEVICE U32 tilePosition(U32 split, U32 tile) {
    return (tile / kTilesPerRun * Config::kSplits + split) * Config::kRunPositions +
           tile % kTilesPerRun * kTile;
  }

  /// The first position that any row of the segment sees.
  static MPK_DEVICE U32 windowStart(const Segment &segment) {
    return Config::kWindow == 0
               ? 0
               : larger(segment.firstPosition + 1, Config::kWindow) - Config::kWindow;
  }

  /// The split's first that does not end before the window starts.
  static MPK_DEVICE U32 firstTile(const Segment &segment, U32 split) {
    U32 tile = windowStart(segment) / kTile;
    U32 run = tile / kTilesPerRun;
    U32 owner = run % Config::kSplits;
    return (run / Config::kSplits + (split < owner)) * kTilesPerRun +
           (split == owner ? tile % kTilesPerRun : 0);
  }

  static MPK_DEVICE U32 kvHead(const TaskContext &context) { return context.task.tile[0].begin; }

  static MPK_DEVICE AttentionTurn &turn(const TaskContext &context, U32 number) {
    return reinterpret_cast<AttentionTurn *>(context.shared)[number % AttentionLayout::kTurns];
  }
  static MPK_DEVICE SharedTile<Cache> staged(const TaskContext &context, CachePart part) {
    return {context.shared +
                (part == CachePart::Values ? layout().valuesOffset() : layout().keysOffset()),
            layout().headPitch()};
  }
  static MPK_DEVICE SharedTile<Cache> queries(const TaskContext &context) {
    return {context.shared + layout().queriesOffset(), layout().headPitch()};
  }
  static MPK_DEVICE SharedTile<F32> scores(const TaskContext &context) {
    return {context.shared + layout().scoresOffset(), layout().scorePitch()};
  }
  /// Each query's take the place of its scores.
  static MPK_DEVICE SharedTile<Cache> weights(const TaskContext &context) {
    return {scores(context).base, layout().scorePitch()};
  }
  static MPK_DEVICE Softmax &softmax(const TaskContext &context, U32 index) {
    return reinterpret_cast<Softmax *>(context.shared + layout().softmaxOffset())[index];
  }
};

} // namespace mpk::device

#endif
