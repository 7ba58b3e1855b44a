#ifndef MPK_RUNTIME_DEVICE_TASKS_NORM_CUH
#define MPK_RUNTIME_DEVICE_TASKS_NORM_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// A norm that fused into no other task, plus a residual. With a bias it is a layer norm. Each
/// group of kGroupWidth columns is normalised alone; tile 0 is a range of groups and tile 1 of
/// rows.
template <typename Config>
struct NormTask {
  /// The threads that share a group.
  static constexpr U32 kTeam = Config::kIsWide ? kThreads : kWarpSize;
  static constexpr U32 kSharedBytes = Config::kIsWide ? kWarps * sizeof(float) : 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (U32 offset = context.thread * 128; offset < Config::kGroupWidth * Config::Weight::kBytes)
      ptx::prefetchToL2(context.address(Config::kWeight) + offset);
    ptx::syncWarp();
    if (!context.awaitInputs())
      return false;
    Range groups = context.task.tile[0];
    Range rows = context.rowsOfTile(1);
#pragma unroll 1
    for (U32 row = rows.begin + context.thread / kTeam; row < rows.end; row += kThreads / kTeam)
#pragma unroll 1
      for (U32 group = groups.begin; group < groups.end; ++group)
        normalise(context, row, group * Config::kGroupWidth);
    return true;
  }

private:
  /// In batches whose loads are all in flight together. A column past the end repeats the last.
  template <typename Load, typename Use>
  static MPK_DEVICE void forEachColumn(const TaskContext &context, Load load, Use use) {
    constexpr U32 kBatch = smaller(divideUp(Config::kGroupWidth, kTeam), 8);
#pragma unroll 1
    for (U32 start = 0; start < Config::kGroupWidth; start += kBatch * kTeam) {
      U32 first = start + context.thread % kTeam;
      float values[kBatch];
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i)
        values[i] = load(smaller(first + i * kTeam, Config::kGroupWidth - 1));
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i)
        if (first + i * kTeam < Config::kGroupWidth)
          use(first + i * kTeam, values[i]);
      ptx::syncWarp();
    }
  }

  template <typename Term>
  static MPK_DEVICE float sumOfGroup(const TaskContext &context, Term term) {
    float sum = 0;
    forEachColumn(context, term, [&](U32 /*column*/, float value) { sum += value; });
    sum = warpSum(sum);
    if constexpr (Config::kIsWide) {
      auto *ofWarp = reinterpret_cast<float *>(context.shared);
      if (context.lane() == 0)
        ofWarp[context.warp()] = sum;
      ptx::syncWarp();
      ptx::syncBlock();
      sum = warpSum(context.lane() < kWarps ? ofWarp[context.lane()] : 0);
      ptx::syncBlock();
    }
    return sum;
  }

  static MPK_DEVICE void normalise(const TaskContext &context, U32 row, U32 firstColumn) {
    auto input = [&](U32 i) {
      return loadElement<F32>(context.row(Config::kInput, row), firstColumn + i);
    };
    float mean = 0;
    if constexpr (kPresent<typename Config::Bias>)
      mean = sumOfGroup(context, input) * (1.0F / Config::kGroupWidth);
    float squares = sumOfGroup(context, [&](U32 i) {
      float centred = input(i) - mean;
      return centred * centred;
    });
    float scale = inverseRms(squares, Config::kGroupWidth, Config::kEpsilon);
    auto result = [&](U32 i) {
      float value = (input(i) - mean) * scale *
                    loadElement<typename Config::Weight>(context.address(Config::kWeight), i);
      if constexpr (kPresent<typename Config::Bias>)
        value += loadElement<typename Config::Bias>(context.address(Config::kBias), i);
      if constexpr (Config::kHasResidual)
        value += loadElement<F32>(context.row(Config::kResidual, row), firstColumn + i);
      return value;
    };
    forEachColumn(context, result, [&](U32 i, float value) {
      storeElement<typename Config::Output>(context.row(Config::kOutput, row), firstColumn + i,
                                            value);
    });
  }
};

} // namespace mpk::device

#endif
