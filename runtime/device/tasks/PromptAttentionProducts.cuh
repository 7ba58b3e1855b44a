// The two products of a prompt's attention, for one warp's queries and one run of positions, by
// `mma.sync` or by `wgmma`. Either leaves a lane the same elements.

#ifndef MPK_RUNTIME_DEVICE_TASKS_PROMPTATTENTIONPRODUCTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_PROMPTATTENTIONPRODUCTS_CUH

#include "runtime/device/tasks/PromptAttentionInputs.cuh"

namespace mpk::device {

template <typename Inputs>
struct PromptAttentionProducts {
  using Config = typename Inputs::Config;
  using Cache = typename Inputs::Cache;
  using Lines = typename Inputs::Lines;

  static constexpr U32 kRun = Inputs::layout().runPositions();
  using Scores = Accumulator[kRun / 8];
  using Outputs = Accumulator[Config::kValueDimensions / 8];

  /// `queries` starts at the first of those that multiply together.
  static MPK_DEVICE void score(Scores &scores, Lines queries, Lines keys, U32 lane) {
    constexpr U32 kSteps = divideUp(Config::kHeadSize, kMmaDepth<Cache>);
    // `wgmma` could ignore these, but ptxas would then keep their registers through other tasks.
#pragma unroll
    for (Accumulator &tile : scores)
      tile = {};
    if constexpr (Config::kUsesWarpgroups) {
      MatrixDescriptor a = queries.descriptor();
      MatrixDescriptor b = keys.descriptor();
      ptx::pin(scores);
      ptx::fenceForProducts();
#pragma unroll
      for (U32 step = 0; step < kSteps; ++step)
        ptx::multiplyShared<kIsF16>(scores, a.after(bytesTo(step, Config::kBlockQueries)).bits(),
                                    b.after(bytesTo(step, Config::kTilePositions)).bits());
      finish(scores);
    } else {
      LaneAddress a = queries.addressOfA(lane);
      LaneAddress b = keys.addressOfTwoB(8, lane);
#pragma unroll 1
      for (U32 step = 0; step < kSteps; ++step) {
        U32 panel = step / Lines::kSteps;
        auto rows = Lines::loadA(
            a.atStep(step % Lines::kSteps).after(panel * Config::kBlockQueries * kLineBytes));
#pragma unroll
        for (U32 tile = 0; tile < kRun / 8; tile += 2) {
          auto [first, second] =
              Lines::loadTwoB(b.atStep(step % Lines::kSteps)
                                  .after((panel * Config::kTilePositions + tile * 8) * kLineBytes));
          mmaUnrounded<Config::kPrecise>(scores[tile], rows, first);
          mmaUnrounded<Config::kPrecise>(scores[tile + 1], rows, second);
        }
      }
    }
  }

  static MPK_DEVICE void accumulate(Outputs &outputs, const Scores &weights, Lines keys, U32 lane) {
    Lines values = keys.from(Inputs::layout().keyPanels() * Config::kTilePositions);
    if constexpr (Cache::kBytes == 4) {
      accumulateFloat32(outputs, weights, values, lane);
    } else {
      FragmentA<Cache> rows[kRun / 16];
#pragma unroll
      for (U32 i = 0; i < kRun / 16; ++i)
        rows[i] = FragmentA<Cache>::ofSums(weights[2 * i], weights[2 * i + 1]);
      if constexpr (Config::kUsesWarpgroups)
        accumulateAsGroup(outputs, rows, values);
      else
        accumulateAsWarp(outputs, rows, values, lane);
    }
  }

private:
  static constexpr bool kIsF16 = kSame<Cache, F16>;
  static constexpr U32 kDimensions =
      smaller(Config::kValueDimensions, roundUp(Config::kHeadSize, 16));

  static MPK_DEVICE constexpr U32 bytesTo(U32 step, U32 panelLines) {
    return step / Lines::kSteps * panelLines * kLineBytes + step % Lines::kSteps * 32;
  }

  template <U32 Tiles>
  static MPK_DEVICE void finish(Accumulator (&sums)[Tiles]) {
    ptx::commitProducts();
    ptx::awaitAllButLastProductGroups<0>();
    ptx::pin(sums);
  }

  static MPK_DEVICE void accumulateAsGroup(Outputs &outputs, FragmentA<Cache> (&rows)[kRun / 16],
                                           Lines values) {
    MatrixDescriptor b = values.descriptor(Config::kTilePositions * kLineBytes);
#pragma unroll
    for (FragmentA<Cache> &fragment : rows)
      ptx::disguise(fragment.bits);
    ptx::pin(outputs);
    ptx::fenceForProducts();
#pragma unroll
    for (U32 i = 0; i < kRun / 16; ++i)
      ptx::multiplyByTransposed<kIsF16>(outputs, rows[i].bits, b.after(16 * i * kLineBytes).bits());
    finish(outputs);
  }

  static MPK_DEVICE void accumulateAsWarp(Outputs &outputs, const FragmentA<Cache> (&rows)[2],
                                          Lines values, U32 lane) {
    FragmentA<Cache> weights = rows[0];
    // Unrolled, ptxas mixes the exponentials with the products, and spills.
#pragma unroll 1
    for (U32 line = 0; line < kRun; line += 16, weights = rows[1])
#pragma unroll
      for (U32 step = 0; step < kDimensions / 16; ++step) {
        auto [first, second] = Lines::loadTwoBTransposed(
            values.addressOfA(lane)
                .atStep(step % Lines::kSteps)
                .after((step / Lines::kSteps * Config::kTilePositions + line) * kLineBytes));
        mma(outputs[2 * step], weights, first);
        mma(outputs[2 * step + 1], weights, second);
      }
  }

  static MPK_DEVICE void accumulateFloat32(Outputs &outputs, const Scores &weights, Lines values,
                                           U32 lane) {
#pragma unroll
    for (U32 i = 0; i < kRun / 8; ++i)
#pragma unroll
      for (U32 first = 0; first < kDimensions; first += 8) {
        if (first % 32 == 0)
          ptx::syncWarp();
        Lines panel = values.from(first / Lines::kLineDepth * Config::kTilePositions + 8 * i);
        auto columns = FragmentB<F32>::gatherForSums(lane, [&](U32 line, U32 column) {
          return panel.word(line, first % Lines::kLineDepth + column);
        });
        mmaUnrounded<Config::kPrecise>(outputs[first / 8], FragmentA<F32>::ofSums(weights[i]),
                                       columns);
      }
  }
};

} // namespace mpk::device

#endif
