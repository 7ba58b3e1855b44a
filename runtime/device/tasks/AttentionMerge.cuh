#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONMERGE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONMERGE_CUH

#include "runtime/device/tasks/AttentionShape.cuh"

namespace mpk::device {

/// Joins the splits of one KV head (tile 0), in order, for the rows of tile 1 that have several.
template <typename Config>
struct AttentionMergeTask {
  static constexpr U32 kSharedBytes = 0;
  static_assert(Config::kSplits <= kWarpSize, "a lane weighs each split");

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    Range rows = context.task.tile[1];
    rows.end = smaller(rows.end, context.step().rowCount);
    // Each item costs a warp a round trip, so a few rows are spread out, and many are not.
    if (rows.end <= rows.begin + kWarps / (Config::kGroup * kMostPerLane))
      mergeRows<1>(context, rows);
    else
      mergeRows<kMostPerLane>(context, rows);
    return true;
  }

private:
  static constexpr U32 kMostPerLane = smaller(divideUp(Config::kHeadSize, kWarpSize), 4);
  /// The values that a lane has in flight.
  static constexpr U32 kMostLoads = 32;

  /// A warp takes an *item*: so many dimensions of one head for each lane.
  template <U32 PerLane>
  static MPK_DEVICE void mergeRows(const TaskContext &context, Range rows) {
    constexpr U32 kItemsPerHead = divideUp(Config::kHeadSize, PerLane * kWarpSize);
    constexpr U32 kItemsPerRow = Config::kGroup * kItemsPerHead;
#pragma unroll 1
    for (U32 item = rows.begin * kItemsPerRow + context.warp(); item < rows.end * kItemsPerRow;
         item += kWarps) {
      U32 row = item / kItemsPerRow;
      U32 position = positionOf(context, row);
      if (!skipsMerge<Config>(context.step(), position))
        merge<PerLane>(context, row, item % kItemsPerRow / kItemsPerHead,
                       item % kItemsPerHead * PerLane * kWarpSize + context.lane(),
                       smaller(position / Config::kRunPositions + 1, Config::kSplits));
    }
  }

  /// As positionOfRow(), but the lanes search together.
  static MPK_DEVICE U32 positionOf(const TaskContext &context, U32 row) {
    const Step &step = context.step();
    U32 begun = 0;
#pragma unroll
    for (U32 first = 0; first < kMaxSequences; first += kWarpSize) {
      U32 index = first + context.lane();
      U32 firstRow = step.segment[smaller(index, step.segmentCount - 1)].firstRow;
      begun += index < step.segmentCount && firstRow <= row;
    }
    const Segment &segment = step.segment[ptx::sumOfLanes(begun) - 1];
    return segment.firstPosition + row - segment.firstRow;
  }

  template <U32 PerLane>
  static MPK_DEVICE void merge(const TaskContext &context, U32 row, U32 headInGroup, U32 dimension,
                               U32 splits) {
    using Layout = PartialLayout<Config>;
    constexpr U32 kAtOnce = smaller(Config::kSplits, kMostLoads / PerLane);
    U32 kvHead = context.task.tile[0].begin;
    U64 partials = context.row(Config::kPartials, row) + Layout::offset(kvHead, 0, headInGroup);
    auto partial = [&](U32 split) { return partials + split * Layout::kSplitStride; };
    Vector<F32, 2> statistics{
        ptx::loadPair(partial(smaller(context.lane(), splits - 1)) + Layout::kStatisticsOffset)};

    float outputs[PerLane] = {};
    float sum = 0;
    U32 first = 0;
#pragma unroll 1
    do {
      float values[kAtOnce][PerLane];
#pragma unroll
      for (U32 i = 0; i < kAtOnce; ++i)
#pragma unroll
        for (U32 j = 0; j < PerLane; ++j)
          values[i][j] =
              first + i < splits
                  ? loadElement<F32>(partial(first + i),
                                     smaller(dimension + j * kWarpSize, Config::kHeadSize - 1))
                  : 0;
      // After the loads, so that they share the statistics' round trip.
      float maximum = warpMax(statistics[0]);
      float weight = context.lane() < splits ? ptx::exp2(statistics[0] - maximum) : 0;
      sum = warpSum(statistics[1] * weight);
#pragma unroll
      for (U32 i = 0; i < kAtOnce; ++i) {
        float factor = ptx::asFloat(ptx::valueOfLane(ptx::asBits(weight), (first + i) % kWarpSize));
#pragma unroll
        for (U32 j = 0; j < PerLane; ++j)
          outputs[j] = ptx::fma(values[i][j], factor, outputs[j]);
      }
      first += kAtOnce;
    } while (kAtOnce < Config::kSplits && first < splits);

    U32 head = kvHead * Config::kGroup + headInGroup;
#pragma unroll
    for (U32 j = 0; j < PerLane; ++j)
      // Adding zero makes -0 into 0, as an absent split does, however many of those were added.
      if (U32 own = dimension + j * kWarpSize; own < Config::kHeadSize)
        storeElement<typename Config::Output>(context.row(Config::kOutput, row),
                                              head * Config::kHeadSize + own,
                                              ptx::fma(outputs[j], ptx::reciprocal(sum), 0));
    ptx::syncWarp();
  }
};

} // namespace mpk::device

#endif
