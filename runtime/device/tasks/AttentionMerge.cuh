#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONMERGE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONMERGE_CUH

#include "runtime/device/tasks/AttentionShape.cuh"

namespace mpk::device {

/// Joins the splits of one KV head (tile 0), in order, for the rows of tile 1 that have several.
template <typename Config>
struct AttentionMergeTask {
  static constexpr U32 kSharedBytes = 0;
  /// A warp takes an *item*: a dimension of one head for each lane.
  static constexpr U32 kItemsPerHead = divideUp(Config::kHeadSize, kWarpSize);
  static constexpr U32 kItemsPerRow = Config::kGroup * kItemsPerHead;
  static_assert(Config::kSplits <= kWarpSize, "a lane weighs each split");

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    Range rows = context.task.tile[1];
    U32 endItem = smaller(rows.end, context.step().rowCount) * kItemsPerRow;
#pragma unroll 1
    for (U32 item = rows.begin * kItemsPerRow + context.warp(); item < endItem; item += kWarps) {
      U32 row = item / kItemsPerRow;
      U32 position = positionOfRow(context.step(), row);
      if (!skipsMerge<Config>(context.step(), position))
        merge(context, row, item % kItemsPerRow / kItemsPerHead,
              item % kItemsPerHead * kWarpSize + context.lane(),
              smaller(position / Config::kRunPositions + 1, Config::kSplits));
    }
    return true;
  }

  static MPK_DEVICE void merge(const TaskContext &context, U32 row, U32 headInGroup, U32 dimension,
                               U32 splits) {
    using Layout = PartialLayout<Config>;
    U32 kvHead = context.task.tile[0].begin;
    U64 partials = context.row(Config::kPartials, row) + Layout::offset(kvHead, 0, headInGroup);
    auto partial = [&](U32 split) { return partials + split * Layout::kSplitStride; };
    Vector<F32, 2> statistics{
        ptx::loadPair(partial(smaller(context.lane(), splits - 1)) + Layout::kStatisticsOffset)};
    float values[Config::kSplits];
#pragma unroll
    for (U32 split = 0; split < Config::kSplits; ++split)
      values[split] = split < splits ? loadElement<F32>(partial(split),
                                                        smaller(dimension, Config::kHeadSize - 1))
                                     : 0;

    float maximum = warpMax(statistics[0]);
    float weight = context.lane() < splits ? ptx::exp2(statistics[0] - maximum) : 0;
    float sum = warpSum(statistics[1] * weight);
    float output = 0;
#pragma unroll
    for (U32 split = 0; split < Config::kSplits; ++split)
      output = ptx::fma(values[split], ptx::asFloat(ptx::valueOfLane(ptx::asBits(weight), split)),
                        output);
    U32 head = kvHead * Config::kGroup + headInGroup;
    if (dimension < Config::kHeadSize)
      storeElement<typename Config::Output>(context.row(Config::kOutput, row),
                                            head * Config::kHeadSize + dimension,
                                            output * ptx::reciprocal(sum));
    ptx::syncWarp();
  }
};

} // namespace mpk::device

#endif
