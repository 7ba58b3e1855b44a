#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONMERGE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONMERGE_CUH

#include "runtime/device/tasks/AttentionShape.cuh"

namespace mpk::device {

/// Joins the splits of one KV head (tile 0), in order, for the rows of tile 1 that have several.
template <typename Config>
struct AttentionMergeTask : AttentionMergeOperands {
  static constexpr U32 kSharedBytes = 0;
  static constexpr U32 kPairsPerHead = Config::kHeadSize / 2;
  static constexpr U32 kPairsPerRow = Config::kGroup * kPairsPerHead;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    Range rows = context.task.tile[1];
    U32 endItem = smaller(rows.end, context.step().rowCount) * kPairsPerRow;
#pragma unroll 1
    for (U32 item = rows.begin * kPairsPerRow + context.thread; item < endItem; item += kThreads) {
      U32 row = item / kPairsPerRow;
      U32 runs = positionOf(context.step(), row) / Config::kRunPositions + 1;
      if (runs > 1)
        merge(context, row, item % kPairsPerRow / kPairsPerHead, item % kPairsPerHead * 2,
              smaller(runs, Config::kSplits));
    }
    return true;
  }

  static MPK_DEVICE U32 positionOf(const Step &step, U32 row) {
    const Segment *segment = step.segment;
#pragma unroll 1
    while (row >= segment->firstRow + segment->rowCount)
      ++segment;
    return segment->firstPosition + row - segment->firstRow;
  }

  static MPK_DEVICE void merge(const TaskContext &context, U32 row, U32 headInGroup, U32 dimension,
                               U32 splits) {
    using Layout = PartialLayout<Config>;
    constexpr U32 kBatch = smaller(Config::kSplits, 16);
    U32 kvHead = context.task.tile[0].begin;
    U64 partials = context.row(kPartials, row) + Layout::offset(kvHead, 0, headInGroup);
    float maximum = kNoScore;
    float sum = 0;
    float output[2] = {};
#pragma unroll 1
    for (U32 first = 0; first < splits; first += kBatch) {
      Vector<F32, 2> statistics[kBatch];
      Vector<F32, 2> values[kBatch];
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i) {
        U64 partial = partials + smaller(first + i, splits - 1) * Layout::kSplitStride;
        statistics[i].bits = ptx::loadPair(partial + Layout::kStatisticsOffset);
        values[i].bits = ptx::loadPair(partial + dimension * sizeof(float));
      }
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i) {
        float raised = ptx::max(maximum, statistics[i][0]);
        float decay = ptx::exp2(maximum - raised);
        float weight = first + i < splits ? ptx::exp2(statistics[i][0] - raised) : 0;
        maximum = raised;
        sum = ptx::fma(sum, decay, statistics[i][1] * weight);
        output[0] = ptx::fma(output[0], decay, values[i][0] * weight);
        output[1] = ptx::fma(output[1], decay, values[i][1] * weight);
      }
    }
    U32 column = (kvHead * Config::kGroup + headInGroup) * Config::kHeadSize + dimension;
#pragma unroll
    for (U32 i = 0; i < 2; ++i)
      storeElement<typename Config::Output>(context.row(kOutput, row), column + i,
                                            output[i] * ptx::reciprocal(sum));
  }
};

} // namespace mpk::device

#endif
