// The ways in which the tiled product fills one stage. All warps share that work.

#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDCOPIES_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDCOPIES_CUH

#include "runtime/device/PtxBarriers.cuh"
#include "runtime/device/codecs/ScaledRow.cuh"
#include "runtime/device/tasks/TiledWork.cuh"

namespace mpk::device {

/// A step along K of one tile, and where its lines go.
template <typename Work>
struct StageOfTile {
  RowSpan tile;
  TileShape shape;
  U32 step;
  typename Work::Stage lines;

  MPK_DEVICE typename Work::Stage weights() const { return lines.from(shape.rows()); }
};

/// By tensor copies. In warpgroup g, the first warp brings the tile's group g of rows, and the next
/// two bring halves 2g and 2g + 1. Every warp arrives at the stage's barrier.
template <typename Work>
struct BoxCopies {
  using Config = typename Work::Config;

  static MPK_DEVICE bool bringsActivations(const TaskContext &context) {
    return context.warp() % kGroupWarps == 0;
  }

  /// The task's first use of its warp's tensor map must follow this.
  static MPK_DEVICE void acquireMap(const TaskContext &context, TileShape shape) {
    if (context.lane() == 0 && (bringsActivations(context) || bringsWeights(context)))
      ptx::acquireTensorMapSystem(mapOf(context, shape));
    ptx::syncWarp();
  }

  /// Without `copies` it only arrives.
  static MPK_DEVICE void fill(const TaskContext &context, const StageOfTile<Work> &stage,
                              U64 *barrier, bool copies) {
    const RowSpan &tile = stage.tile;
    U32 half = halfOf(context);
    U32 line = context.warp() / kGroupWarps * kGroupRows;
    U32 lines = kGroupRows;
    U32 row = tile.end - kGroupRows - line;
    U32 column = Work::activationColumn(context, stage.step);
    if (bringsActivations(context)) {
      copies &= line < tile.count;
    } else {
      copies &= bringsWeights(context) && Work::isUsed(context, tile, stage.shape, half);
      lines = stage.shape.halfRows;
      line = stage.shape.rows() + half * lines;
      row = Work::weightRowOf(context, tile, half, Work::columnOf(tile, stage.shape, half));
      column = Work::weightColumn(stage.step);
    }
    if (context.lane() == 0) {
      ptx::arriveExpectingBytes(barrier, copies ? lines * kLineBytes : 0);
      if (copies)
        ptx::copyBox(stage.lines.from(line).base, mapOf(context, stage.shape), int(column),
                     int(row), barrier);
    }
    ptx::syncWarp();
  }

private:
  static MPK_DEVICE bool bringsWeights(const TaskContext &context) {
    return !Config::kIsConverted && context.warp() % kGroupWarps - 1 < 2;
  }
  static MPK_DEVICE U32 halfOf(const TaskContext &context) {
    return context.warp() / kGroupWarps * 2 + (context.warp() + 1) % 2;
  }
  static MPK_DEVICE U64 mapOf(const TaskContext &context, TileShape shape) {
    bool isInput = bringsActivations(context);
    return context.address(isInput ? Config::kInput : Work::operandOf(halfOf(context))) +
           ((isInput ? kGroupRows : shape.halfRows) / kBoxUnit - 1) * kTensorMapBytes;
  }
};

/// By `cp.async`, with a piece of a line for each thread. Zeros stand for what the tile lacks.
template <typename Work>
struct PieceCopies {
  using Config = typename Work::Config;
  static constexpr U32 kPieces = Work::Stage::kPieces;
  static_assert(kThreads / kPieces == kGroupRows);

  static MPK_DEVICE void fill(const TaskContext &context, const StageOfTile<Work> &stage) {
    const RowSpan &tile = stage.tile;
    U32 line = context.thread / kPieces;
    char *first = stage.lines.piece(line, context.thread % kPieces);
    U32 bytes = bytesFrom(context, Work::weightColumn(stage.step));
    auto offsetOf = [&](U32 column) {
      return bytes == 0 ? 0 : column * Work::Operand::kBytes + context.thread % kPieces * 16;
    };

    U64 input =
        context.address(Config::kInput) + offsetOf(Work::activationColumn(context, stage.step));
#pragma unroll 1
    for (U32 done = 0; done < tile.count; done += kGroupRows) {
      U32 back = done + kGroupRows - line;
      ptx::copyAsync(first + done * kLineBytes,
                     input + U64(tile.end - smaller(back, tile.count)) *
                                 context.task.stride[Config::kInput],
                     back <= tile.count ? bytes : 0);
    }

    if (!Config::kIsConverted && line < stage.shape.halfRows) {
      U32 offset = offsetOf(Work::weightColumn(stage.step));
#pragma unroll 1
      for (U32 group = 0; group < stage.shape.across; ++group)
#pragma unroll
        for (U32 which = 0; which < 2; ++which) {
          U32 half = 2 * group + which;
          U32 column =
              smaller(Work::columnOf(tile, stage.shape, half) + line, context.task.team.width - 1);
          ptx::copyAsync(
              first + (stage.shape.rows() + half * stage.shape.halfRows) * kLineBytes,
              context.row(Work::operandOf(which), Work::weightRowOf(context, tile, which, column)) +
                  offset,
              bytes);
        }
    }
    ptx::syncWarp();
  }

private:
  /// Of this thread's piece, in the line that starts at `column`.
  static MPK_DEVICE U32 bytesFrom(const TaskContext &context, U32 column) {
    U32 left = (context.task.team.depth - column) * Work::Operand::kBytes;
    return smaller(left - smaller(context.thread % kPieces * 16, left), 16);
  }
};

/// Weights that are not yet what the tensor cores take. They are loaded a stage before they are
/// converted, and a quad has one line.
template <typename Work>
class ConvertedWeights {
  using Config = typename Work::Config;
  using Row = typename Config::Row;
  using Term = Vector<typename Work::Operand, 8>;
  static constexpr U32 kOctets = Work::Stage::kLineDepth / 32;

public:
  MPK_DEVICE void load(const TaskContext &context, const StageOfTile<Work> &stage) {
    U32 line = smaller(quadOf(context.thread), stage.shape.weightRows() - 1);
    U32 half = line / stage.shape.halfRows;
    U32 column = Work::columnOf(stage.tile, stage.shape, half) + line - half * stage.shape.halfRows;
    U64 row = context.row(
        Work::operandOf(half),
        Work::weightRowOf(context, stage.tile, half, smaller(column, context.task.team.width - 1)));
#pragma unroll
    for (U32 i = 0; i < kOctets; ++i)
      octets[i] = Row::template loadOctet<Config::kIsStrided>(
          row, context.task.innerStride[Work::isGate(half)],
          Work::weightColumn(stage.step) + 8 * indexOf(context, i));
    ptx::syncWarp();
  }

  MPK_DEVICE void store(const TaskContext &context, const StageOfTile<Work> &stage) const {
    if (U32 line = quadOf(context.thread); line < stage.shape.weightRows()) {
#pragma unroll
      for (U32 i = 0; i < kOctets; ++i) {
        float values[8];
#pragma unroll
        for (U32 j = 0; j < 8; ++j)
          values[j] = octets[i][j];
        Term term = Term::takeTerm(values);
        if (Config::kWeightTerms > 1 && stage.step % Work::kTermPairs >= Config::kTerms)
          term = Term::takeTerm(values);
        constexpr U32 kPieces = Term::kWords / 4;
#pragma unroll
        for (U32 piece = 0; piece < kPieces; ++piece) {
          const U32 *words = &term.bits.word[4 * piece];
          *reinterpret_cast<Words<4> *>(
              stage.weights().piece(line, indexOf(context, i) * kPieces + piece)) = {
              {words[0], words[1], words[2], words[3]}};
        }
      }
    }
    if constexpr (Config::kUsesWarpgroups)
      ptx::fenceSharedForBulkCopies();
    ptx::syncWarp();
  }

private:
  static MPK_DEVICE U32 indexOf(const TaskContext &context, U32 i) {
    return inQuad(context.thread) * kOctets + i;
  }

  typename Row::Octet octets[kOctets] = {};
};

} // namespace mpk::device

#endif
