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
  /// One body serves every width.
  static constexpr bool kHasFixedWidth = false;

  /// Of a warp, within its warpgroup's rows and within a half.
  static MPK_DEVICE U32 firstRow(U32 warp) { return warp % 2 * 32; }
  static MPK_DEVICE U32 firstColumn(U32 warp, U32 halfRows) {
    return warp / 2 % 2 * (halfRows / 2);
  }
  static MPK_DEVICE U32 columns(U32 halfRows) { return halfRows / 2; }

  template <U32 Tiles>
  static MPK_DEVICE void multiply(const TaskContext &context, TiledStages<Work> &stages,
                                  GroupPart part, Accumulator (&sums)[Tiles]) {
    using Stage = typename Work::Stage;
    U32 activationLine = part.activationLine + firstRow(context.warp());
    U32 weightLine = part.weightLine + firstColumn(context.warp(), part.halfRows);
#pragma unroll 1
    for (U32 left = stages.steps(); left > 0; --left) {
      Stage stage = stages.await();
      stages.advance();
      Stage activations = stage.from(activationLine);
      Stage weights = stage.from(weightLine);
      U32 lane = context.afresh().lane();
#pragma unroll 1
      for (U32 step = 0; step < Stage::kSteps; ++step) {
        FragmentA<typename Work::Operand> rows[] = {activations.loadA(step, lane),
                                                    activations.from(16).loadA(step, lane)};
#pragma unroll
        for (U32 index = 0; index < Tiles / 2; index += 2) {
          if (index != 0 && index / 2 * 8 >= columns(part.halfRows))
            break;
          auto [first, second] = weights.from(index / 2 * 8).loadTwoB(step, part.halfRows, lane);
#pragma unroll
          for (U32 which = 0; which < 2; ++which) {
            mma(sums[index + which], rows[which], first);
            mma(sums[Tiles / 2 + index + which], rows[which], second);
          }
        }
      }
    }
  }
};

/// By `wgmma`, which runs on while the warps refill a slot.
template <typename Work>
struct WarpgroupSums {
  static constexpr U32 kRowTiles = 1;
  /// The width is part of the instruction.
  static constexpr bool kHasFixedWidth = true;

  static MPK_DEVICE U32 firstRow(U32 warp) { return warp % kGroupWarps * 16; }
  static MPK_DEVICE U32 firstColumn(U32 /*warp*/, U32 /*halfRows*/) { return 0; }
  static MPK_DEVICE U32 columns(U32 halfRows) { return halfRows; }

  template <U32 Tiles>
  static MPK_DEVICE void multiply(const TaskContext & /*context*/, TiledStages<Work> &stages,
                                  GroupPart part, Accumulator (&sums)[Tiles]) {
    using Stage = typename Work::Stage;
    ptx::pin(sums);
#pragma unroll 1
    for (U32 left = stages.steps(); left > 0; --left) {
      Stage stage = stages.await();
      U64 activations = stage.from(part.activationLine).descriptor();
      U64 weights = stage.from(part.weightLine).descriptor();
      ptx::fenceForProducts();
#pragma unroll
      for (U32 bytes = 0; bytes < kLineBytes; bytes += kLineBytes / Stage::kSteps)
        ptx::multiplyShared<kSame<typename Work::Operand, F16>>(
            sums, Stage::advanced(activations, bytes), Stage::advanced(weights, bytes));
      ptx::commitProducts();
      ptx::awaitAllButLastProductGroups<1>();
      stages.advance();
    }
    ptx::awaitAllButLastProductGroups<0>();
    ptx::pin(sums);
  }
};

} // namespace mpk::device

#endif
