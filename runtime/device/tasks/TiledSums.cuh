// The two ways in which a warpgroup of the tiled product multiplies.

#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDSUMS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDSUMS_CUH

#include "runtime/device/tasks/TiledStages.cuh"

namespace mpk::device {

/// A warpgroup's part of one tile.
struct GroupPart {
  /// Where its activations and its weights are in a stage.
  U32 activationLine;
  U32 weightLine;
  /// Zero if it has no part.
  U32 halfRows;
};

// A warp's sums are those of the first half and then those of the second. Within a half they are
// ordered by column, and then by `kRowTiles` tiles of 16 rows.

/// By `mma.sync`. The warps lie two by two, which halves what each reads of shared memory.
template <typename Work>
struct WarpSums {
  static constexpr U32 kRowTiles = 2;

  /// Of a warp, within its warpgroup's rows and within a half.
  static MPK_DEVICE U32 firstRow(U32 warp) { return warp % 2 * 32; }
  static MPK_DEVICE U32 firstColumn(U32 warp, U32 halfRows) {
    return warp / 2 % 2 * (halfRows / 2);
  }
  static MPK_DEVICE U32 columns(U32 halfRows) { return halfRows / 2; }

  template <U32 Tiles>
  static MPK_DEVICE void multiply(const TaskContext &context, TiledStages<Work> &stages,
                                  GroupPart part, Accumulator (&sums)[Tiles]) {
    Stage first{Work::stages(context)};
    LaneAddress activations =
        first.from(part.activationLine + firstRow(context.warp())).addressOfA(context.lane());
    LaneAddress weights = first.from(part.weightLine + firstColumn(context.warp(), part.halfRows))
                              .addressOfTwoB(part.halfRows, context.lane());
#pragma unroll 1
    for (U32 left = stages.steps(); left > 0; --left) {
      U32 offset = stages.await();
#pragma unroll 1
      for (U32 step = 0;; ++step) {
        // The middle of a stage leaves the most time between a warp's arrival and its wait. Where
        // copies cannot wait for that, half of the warps go first, and the rest keep `mma` busy.
        if (step ==
            (stages.hasTwoSlots() ? context.afresh().warp() / kGroupWarps % 2 : Stage::kSteps / 2))
          stages.refill();
        if (step == (stages.hasTwoSlots() ? Stage::kSteps : Stage::kSteps / 2))
          stages.land();
        if (step == Stage::kSteps)
          break;
        addStep<Tiles / 4>(sums, part.halfRows, activations.after(offset).atStep(step),
                           weights.after(offset).atStep(step));
      }
      stages.release();
    }
  }

private:
  using Stage = typename Work::Stage;
  using Operand = typename Work::Operand;

  /// By the code for so many `Units` in a half, or else for fewer. Loads can then run ahead of the
  /// products, with no branch between them.
  template <U32 Units, U32 Tiles>
  static MPK_DEVICE void addStep(Accumulator (&sums)[Tiles], U32 halfRows, LaneAddress activations,
                                 LaneAddress weights) {
    if constexpr (Units * kBoxUnit > Work::Config::kFewestHalfRows)
      if (halfRows < Units * kBoxUnit)
        return addStep<Units - 1>(sums, halfRows, activations, weights);
    FragmentA<Operand> rows[] = {Stage::loadA(activations),
                                 Stage::loadA(activations.after(16 * kLineBytes))};
#pragma unroll
    for (U32 unit = 0; unit < Units; ++unit) {
      auto [first, second] = Stage::loadTwoB(weights.after(8 * unit * kLineBytes));
#pragma unroll
      for (U32 which = 0; which < kRowTiles; ++which) {
        mma(sums[kRowTiles * unit + which], rows[which], first);
        mma(sums[Tiles / 2 + kRowTiles * unit + which], rows[which], second);
      }
    }
  }
};

/// By `wgmma`, which runs on while the warps refill a slot.
template <typename Work>
struct WarpgroupSums {
  static constexpr U32 kRowTiles = 1;

  static MPK_DEVICE U32 firstRow(U32 warp) { return warp % kGroupWarps * 16; }
  static MPK_DEVICE U32 firstColumn(U32 /*warp*/, U32 /*halfRows*/) { return 0; }
  static MPK_DEVICE U32 columns(U32 halfRows) { return halfRows; }

  /// The width is part of the instruction, so this takes the loop for halves of `HalfRows`, or else
  /// a narrower one.
  template <U32 HalfRows = Work::Config::kMostHalfRows, U32 Tiles>
  static MPK_DEVICE void multiply(const TaskContext &context, TiledStages<Work> &stages,
                                  GroupPart part, Accumulator (&sums)[Tiles]) {
    if constexpr (HalfRows > Work::Config::kFewestHalfRows)
      if (part.halfRows < HalfRows)
        return multiply<HalfRows - kBoxUnit>(context, stages, part, sums);
    constexpr U32 kHalfTiles = HalfRows / 8;
    // ptxas waits for each `wgmma` if loops of two widths share their sums. Adding to zero makes a
    // copy that it cannot leave out.
    ptx::keepApart<HalfRows>();
    Accumulator joined[2 * kHalfTiles];
#pragma unroll
    for (U32 i = 0; i < 2 * kHalfTiles; ++i) {
      joined[i] = {};
      if (Work::Config::kStartsAsResidual)
        joined[i].add(sums[i / kHalfTiles * (Tiles / 2) + i % kHalfTiles]);
    }
    addStages(context, stages, part, joined);
#pragma unroll
    for (U32 i = 0; i < Tiles; ++i) {
      sums[i] = {};
      if (i % (Tiles / 2) < kHalfTiles)
        sums[i].add(joined[i / (Tiles / 2) * kHalfTiles + i % (Tiles / 2)]);
    }
    ptx::pin(sums);
    ptx::keepApart<HalfRows>();
  }

private:
  template <U32 Tiles>
  static MPK_DEVICE void addStages(const TaskContext &context, TiledStages<Work> &stages,
                                   GroupPart part, Accumulator (&sums)[Tiles]) {
    using Stage = typename Work::Stage;
    MatrixDescriptor firstActivations =
        Stage{Work::stages(context)}.from(part.activationLine).descriptor();
    MatrixDescriptor firstWeights = Stage{Work::stages(context)}.from(part.weightLine).descriptor();
    ptx::pin(sums);
#pragma unroll 1
    for (U32 left = stages.steps(); left > 0; --left) {
      U32 offset = stages.await();
      MatrixDescriptor activations = firstActivations.after(offset);
      MatrixDescriptor weights = firstWeights.after(offset);
      ptx::fenceForProducts();
#pragma unroll
      for (U32 bytes = 0; bytes < kLineBytes; bytes += kLineBytes / Stage::kSteps)
        ptx::multiplyShared<kSame<typename Work::Operand, F16>>(
            sums, activations.after(bytes).bits(), weights.after(bytes).bits());
      ptx::commitProducts();
      ptx::awaitAllButLastProductGroups<1>();
      stages.pass();
    }
    ptx::awaitAllButLastProductGroups<0>();
    ptx::pin(sums);
  }
};

} // namespace mpk::device

#endif
