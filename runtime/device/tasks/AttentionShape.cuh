#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONSHAPE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONSHAPE_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/Operands.h"

namespace mpk::device {

/// Below every real score, but finite, so that the difference of two is never NaN.
constexpr float kNoScore = -3.0e38F;

/// Where the splits of attention leave their results for the merge. A row of partials is
/// [KV head][split][query head], and each is the unnormalised output, its maximum and its sum.
template <typename Config>
struct PartialLayout {
  static constexpr U32 kBytes = (Config::kHeadSize + 2) * sizeof(float);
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

/// Some rows of one sequence, with all the query heads of one KV head, in one split. A *query* is
/// one head of one row; they are numbered row by row from the start of the segment.
struct QueryBlock {
  const Segment &segment;
  U32 kvHead;
  U32 split;
  U32 first;
  U32 count;
  /// One past the last position that any of these queries sees.
  U32 endPosition;
  /// Positions from here on are not in the cache yet.
  U32 cachedEnd;
};

/// How attention divides positions and shared memory.
///
/// Positions are dealt to the splits in turn, a *run* at a time, and a split takes its runs a
/// *tile* at a time. Both are fixed ranges of absolute positions, so a query's bits depend neither
/// on the step's other rows nor on how its sequence was cut into steps.
template <typename TaskConfig>
struct AttentionShape {
  using Config = TaskConfig;
  using Cache = typename Config::Cache;

  static constexpr U32 kTile = Config::kTilePositions;
  static constexpr U32 kTilesPerRun = Config::kRunPositions / kTile;
  static constexpr U32 kQueries = Config::kBlockQueries;
  static_assert(Config::kWindow == 0 ||
                    (Config::kSplits - 1) * Config::kRunPositions < Config::kWindow,
                "a full window has positions in every split, as claims and the merge assume");

  /// Head vectors are padded with zeros to whole `mma` tiles in shared memory only.
  static constexpr U32 kPaddedHead = roundUp(Config::kHeadSize, 16);
  static constexpr U32 kHeadBytes = kPaddedHead * Cache::kBytes;
  /// An odd number of 16-byte units, so that `ldmatrix` meets no bank conflict.
  static constexpr U32 kHeadPitch = kHeadBytes + 16;
  static constexpr U32 kScorePitch = kTile * sizeof(float) + 16;

  static constexpr U32 kValuesOffset = kTile * kHeadPitch;
  static constexpr U32 kQueriesOffset = 2 * kValuesOffset;
  static constexpr U32 kScoresOffset = kQueriesOffset + kQueries * kHeadPitch;
  static constexpr U32 kSoftmaxOffset = kScoresOffset + kQueries * kScorePitch;

  /// The running softmax of one query, in powers of two.
  struct Softmax {
    float maximum;
    float sum;
    /// What the latest tile makes earlier outputs worth.
    float decay;
  };
  static constexpr U32 kSharedBytes = kSoftmaxOffset + kQueries * sizeof(Softmax);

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

  static MPK_DEVICE char *staged(const TaskContext &context, CachePart part) {
    return context.shared + (part == CachePart::Values ? kValuesOffset : 0);
  }
  static MPK_DEVICE char *query(const TaskContext &context, U32 index) {
    return context.shared + kQueriesOffset + index * kHeadPitch;
  }
  /// A query's scores for one tile, which become its weights in place.
  static MPK_DEVICE char *scores(const TaskContext &context, U32 index) {
    return context.shared + kScoresOffset + index * kScorePitch;
  }
  static MPK_DEVICE Softmax &softmax(const TaskContext &context, U32 index) {
    return reinterpret_cast<Softmax *>(context.shared + kSoftmaxOffset)[index];
  }
};

} // namespace mpk::device

#endif
