// The ways in which the tiled product fills one stage. All warps share that work.

#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDCOPIES_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDCOPIES_CUH

#include "runtime/device/PtxBarriers.cuh"
#include "runtime/device/tasks/TiledWork.cuh"

namespace mpk::device {

/// A step along K of one tile, and where its lines go.
template <typename Work>
struct StageOfTile {
  ListedTile tile;
  TileShape shape;
  U32 step;
  typename Work::Stage lines;

  MPK_DEVICE typename Work::Stage weights() const { return lines.from(shape.rows()); }
};

/// By tensor copies. In warpgroup g from the last, the first warp brings the tile's group g of
/// rows, and the next two bring halves 2g and 2g + 1. So a small tile is copied by warps that have
/// no products. Each lane works out its warp's box for one listed tile beforehand.
template <typename Work>
class BoxCopies {
  using Config = typename Work::Config;

public:
  static MPK_DEVICE bool bringsActivations(const TaskContext &context) {
    return context.warp() % kGroupWarps == 0;
  }

  /// The warps that bring a box, and arrive at the stage's barrier.
  static MPK_DEVICE U32 fillers(TileShape shape) {
    return shape.down + (Config::kIsConverted ? 0 : 2 * shape.across);
  }

  /// Returns whether this warp brings a box.
  MPK_DEVICE bool prepare(const TaskContext &context, U32 tiles) {
    TileShape shape = Work::control(context).shape;
    bool isInput = bringsActivations(context);
    U32 group = (kWarps - 1 - context.warp()) / kGroupWarps;
    bool copies =
        isInput ? group < shape.down
                : !Config::kIsConverted && context.warp() % kGroupWarps < 3 && group < shape.across;
    U32 half = group * 2 + (context.warp() + 1) % 2;
    bytes = 0;
    if (copies && context.lane() < tiles) {
      ListedTile tile = Work::control(context).tiles[context.lane()];
      U32 lines = isInput ? kGroupRows : tile.halfRows;
      U32 line = isInput ? group * lines : shape.rows() + half * lines;
      offset = line * kLineBytes;
      map = context.address(isInput ? Config::kInput : Work::operandOf(half)) +
            (lines / kBoxUnit - 1) * kTensorMapBytes;
      row = isInput ? tile.endRow - kGroupRows - line
                    : Work::weightRowOf(context, tile, half, Work::columnOf(tile, half));
      if (isInput ? line < tile.rows : Work::isUsed(context, tile, shape, half))
        bytes = lines * kLineBytes;
      ptx::acquireTensorMapSystem(map);
    }
    ptx::syncWarp();
    return copies;
  }

  /// Without `copies` it only arrives.
  MPK_DEVICE void fill(const TaskContext &context, U32 tile, U32 step, char *stage, U64 *barrier,
                       bool copies) const {
    if (context.lane() == tile) {
      U32 column = bringsActivations(context) ? Work::activationColumn(context, step)
                                              : Work::weightColumn(step);
      ptx::arriveExpectingBytes(barrier, copies ? bytes : 0);
      if (copies && bytes != 0)
        ptx::copyBox(stage + offset, map, int(column), int(row), barrier);
    }
    ptx::syncWarp();
  }

private:
  U64 map = 0;
  /// Within a stage.
  U32 offset = 0;
  U32 bytes = 0;
  U32 row = 0;
};

/// By `cp.async`, with a piece of a line for each thread. Zeros stand for what the tile lacks.
template <typename Work>
struct PieceCopies {
  using Config = typename Work::Config;
  static constexpr U32 kPieces = Work::Stage::kPieces;
  static_assert(kThreads / kPieces == kGroupRows);

  static MPK_DEVICE void fill(const TaskContext &context, const StageOfTile<Work> &stage) {
    const ListedTile &tile = stage.tile;
    U32 line = context.thread / kPieces;
    char *first = stage.lines.piece(line, context.thread % kPieces);
    U32 bytes = bytesFrom(context, Work::weightColumn(stage.step));
    auto offsetOf = [&](U32 column) {
      return bytes == 0 ? 0 : column * Work::Operand::kBytes + context.thread % kPieces * 16;
    };

    // The descriptor is read before the loops, since a copy counts as a write to any memory.
    U64 input =
        context.address(Config::kInput) + offsetOf(Work::activationColumn(context, stage.step));
    U32 inputStride = context.task.stride[Config::kInput];
#pragma unroll
    for (U32 done = 0; done < kGroups * kGroupRows; done += kGroupRows) {
      if (done != 0 && done >= tile.rows)
        break;
      U32 back = done + kGroupRows - line;
      ptx::copyAsync(first + done * kLineBytes,
                     input + U64(tile.endRow - smaller(back, tile.rows)) * inputStride,
                     back <= tile.rows ? bytes : 0);
    }

    if (!Config::kIsConverted && line < tile.halfRows) {
      U32 offset = offsetOf(Work::weightColumn(stage.step));
      U32 lastColumn = context.task.team.width - 1;
      U64 matrices[2];
      U32 strides[2];
#pragma unroll
      for (U32 which = 0; which < 2; ++which) {
        matrices[which] =
            context.row(Work::operandOf(which), Work::weightRowOf(context, tile, which, 0)) +
            offset;
        strides[which] = context.task.stride[Work::operandOf(which)];
      }
      first += stage.shape.rows() * kLineBytes;
#pragma unroll 1
      for (U32 group = 0; group < stage.shape.across; ++group)
#pragma unroll
        for (U32 which = 0; which < 2; ++which) {
          U32 column = Work::columnOf(tile, 2 * group + which) + line;
          ptx::copyAsync(first, matrices[which] + U64(smaller(column, lastColumn)) * strides[which],
                         bytes);
          first += tile.halfRows * kLineBytes;
        }
    }
    ptx::syncWarp();
  }

private:
  static constexpr U32 kGroups = kWarps / kGroupWarps;

  /// Of this thread's piece, in the line that starts at `column`.
  static MPK_DEVICE U32 bytesFrom(const TaskContext &context, U32 column) {
    U32 left = (context.task.team.depth - column) * Work::Operand::kBytes;
    return smaller(left - smaller(context.thread % kPieces * 16, left), 16);
  }
};

} // namespace mpk::device

#endif
