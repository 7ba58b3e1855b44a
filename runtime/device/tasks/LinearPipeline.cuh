// The products of a linear task with more than 8 rows, without a barrier in their loop.
//
// A warp keeps its slice of K, and so the order of every sum. But it takes some of the rows and all
// of a pass's tiles, where a narrow body takes all rows and one tile. Warps then share only
// weights, which are in the ring anyway, and each copies its own activations ahead of their use.

#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARPIPELINE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARPIPELINE_CUH

#include "runtime/device/Ring.cuh"
#include "runtime/device/tasks/LinearActivations.cuh"
#include "runtime/device/tasks/WeightTile.cuh"

namespace mpk::device {

/// Brings one warp's rows of the input, piece by piece along its slice. A *stage* is one group of
/// copies: a piece of as many of those rows as fit a buffer.
template <typename Shape, U32 Rows>
class ActivationPipeline {
  using Config = typename Shape::Config;
  using Input = Vector<typename Config::Input, 8>;
  using NormWeight = Vector<typename Config::NormWeight, 8>;

public:
  using Operands = Vector<typename Shape::Operand, 8>;
  static constexpr U32 kPieceDepth = LinearLayout::kPieceDepth;
  static constexpr U32 kPieceBytes = kPieceDepth * Config::Input::kBytes;
  /// The tiles of 8 rows that a warp has, and that a stage has.
  static constexpr U32 kRowTiles = divideUp(Rows / kRowTile, Shape::layout().warpsInSlice());
  static constexpr U32 kStageTiles =
      smaller(kRowTiles, LinearLayout::kBufferRowsBytes / (kRowTile * kPieceBytes));

  static MPK_DEVICE U32 firstRowOf(const TaskContext &context) {
    return Shape::tileOf(context) * kRowTiles * kRowTile;
  }

  MPK_DEVICE ActivationPipeline(const TaskContext &context, RowBlock rows, bool isFirstPass)
      : context(context), rows(rows), isFirstPass(isFirstPass),
        ownRows(int(rows.count - firstRowOf(context))) {
    U32 lane = context.lane();
    U32 own = context.warp() * kWarpBytes;
    U32 copy = lane % kCopiesPerRow;
    source = Shape::sliceDepth(context) * kInputBytes + copy * 16;
    places = {own + offsetOf(quadOf(lane), inQuad(lane) * kLaneCopies),
              own + kRowsBytes + inQuad(lane) * kNormBytes / 4,
              own + offsetOf(lane / kCopiesPerRow, copy),
              firstRowOf(context) + lane / kCopiesPerRow};
  }

  /// Whether the warp's rows reach so far.
  MPK_DEVICE bool hasRowTile(U32 index) const { return int(index * kRowTile) < ownRows; }

  MPK_DEVICE void start() {
#pragma unroll 1
    for (U32 stage = 0; stage < kStages; ++stage)
      request();
  }

  /// Gives the next stage as `mma` takes it. Its rows start with tile `first`.
  MPK_DEVICE void take(Operands (&operands)[kStageTiles], U32 first) {
    ptx::awaitAllButLastCopyGroups<kStages - 1>();
    ptx::syncWarp();
    Input inputs[kStageTiles];
#pragma unroll
    for (U32 i = 0; i < kStageTiles; ++i)
      inputs[i] = read(i);
    NormWeight weight;
    if constexpr (Shape::kIsNormed)
      weight = *reinterpret_cast<const NormWeight *>(buffer(places.norm));
    if (Shape::kIsNormed && isFirstPass) {
      U32 keeper = inQuad(context.afresh().lane());
#pragma unroll
      for (U32 i = 0; i < kStageTiles; ++i) {
        float total = LinearActivations<Shape>::squaresOfPiece(inputs[i]);
        squares[(first + i) / 4] += keeper == (first + i) % 4 ? total : 0;
      }
    }
#pragma unroll
    for (U32 i = 0; i < kStageTiles; ++i)
      operands[i] = convert(inputs[i], weight);
    // Other lanes' copies overwrite what this one has just read.
    ptx::syncWarp();
    request();
  }

  /// Leaves the buffers free, and records the slice's squares for the norm.
  MPK_DEVICE void finish() const {
    ptx::awaitAllCopies();
    TaskContext late = context.afresh();
    if (Shape::kIsNormed && isFirstPass) {
      U32 row = firstRowOf(late) + quadOf(late.lane());
#pragma unroll
      for (U32 first = 0; first < kRowTiles; first += 4)
        if (U32 tile = first + inQuad(late.lane()); tile < kRowTiles)
          Shape::statistics(late)(Shape::sliceOf(late), row + tile * kRowTile) = squares[first / 4];
    }
    ptx::syncWarp();
  }

private:
  static constexpr U32 kInputBytes = Config::Input::kBytes;
  static constexpr U32 kStepPieces = Shape::Tile::kFragments;
  /// Each is 16 bytes.
  static constexpr U32 kCopiesPerRow = kPieceBytes / 16;
  static constexpr U32 kLaneCopies = kCopiesPerRow / 4;
  static constexpr U32 kStageRows = kStageTiles * kRowTile;
  static constexpr U32 kRowsBytes = kStageRows * kPieceBytes;
  static constexpr U32 kNormBytes = kPieceDepth * Config::NormWeight::kBytes;
  static constexpr U32 kStageBytes = kRowsBytes + kNormBytes;
  static constexpr U32 kWarpBytes = Shape::layout().activationBytes() / kWarps;
  static constexpr U32 kStages = smaller(kWarpBytes / kStageBytes, 8);
  static_assert(Shape::Tile::Fragments::kDepth == kPieceDepth && Config::kDepth % kPieceDepth == 0);

  /// What a lane reads of a buffer, and what it copies.
  struct Places {
    U32 input;
    U32 norm;
    U32 destination;
    U32 row;
  };

  MPK_DEVICE char *buffer(U32 offset) const { return context.shared + (oldest + offset); }

  /// A lane reads two copies of float32. Odd rows swap them, to fall in other banks than even rows.
  static MPK_DEVICE U32 offsetOf(U32 row, U32 copy) {
    return row * kPieceBytes + (kCopiesPerRow == 8 ? copy ^ row % 2 : copy) * 16;
  }

  /// Refills the oldest buffer. Rows and columns past the end are zeros.
  MPK_DEVICE void request() {
    bool exists = source < Config::kDepth * kInputBytes;
    U32 row = places.row + rowTile * kRowTile;
    int rowsLeft = exists ? int(rows.count - row) : 0;
    U32 stride = context.task.stride[Config::kInput];
    U64 columns = context.address(Config::kInput) + source;
#pragma unroll
    for (U32 i = 0; i < kStageRows; i += kWarpSize / kCopiesPerRow) {
      U64 from = columns + U64(rows.first + row) * stride + U64(i) * stride;
      if constexpr (Config::kOnOutputRows)
        from = columns +
               U64(int(i) < rowsLeft ? context.inputRow<Config>(rows.first + row + i) : 0) * stride;
      ptx::copyAsync(buffer(places.destination) + i * kPieceBytes, from,
                     int(i) < rowsLeft ? 16 : 0);
    }
    if constexpr (Shape::kIsNormed)
      if (U32 offset = context.lane() * 16; offset < kNormBytes)
        ptx::copyAsync(buffer(places.destination) + kRowsBytes,
                       context.address(Config::kNorm) +
                           (source / kPieceBytes * kNormBytes + offset),
                       exists ? 16 : 0);
    ptx::commitCopies();

    oldest = oldest == (kStages - 1) * kStageBytes ? 0 : oldest + kStageBytes;
    rowTile += kStageTiles;
    if (kStageTiles == kRowTiles || rowTile == kRowTiles || !hasRowTile(rowTile)) {
      rowTile = 0;
      source += kPieceBytes;
      if (source / kPieceBytes % kStepPieces == 0)
        source += (Shape::kStepStride - Shape::Tile::kDepth) * kInputBytes;
    }
  }

  MPK_DEVICE Input read(U32 tile) const {
    Input result;
#pragma unroll
    for (U32 i = 0; i < kLaneCopies; ++i) {
      auto words = *reinterpret_cast<const Words<4> *>(buffer(places.input ^ 16 * i) +
                                                       tile * kRowTile * kPieceBytes);
#pragma unroll
      for (U32 j = 0; j < 4; ++j)
        result.bits.word[4 * i + j] = words.word[j];
    }
    return result;
  }

  static MPK_DEVICE Operands convert(const Input &input, const NormWeight &weight) {
    if constexpr (!Shape::kIsNormed && kSame<Input, Operands>) {
      return input;
    } else {
      float values[8];
#pragma unroll
      for (U32 i = 0; i < 8; ++i) {
        values[i] = input[i];
        if constexpr (Shape::kIsNormed)
          values[i] *= weight[i];
      }
      return Operands::takeTerm(values);
    }
  }

  TaskContext context;
  RowBlock rows;
  /// Only that pass measures the rows.
  bool isFirstPass;
  /// The rows from the warp's first on.
  int ownRows;
  Places places;
  /// The offset of the buffer that take() reads next.
  U32 oldest = 0;
  /// Where in a row this lane's copies of the next stage to request start, in bytes.
  U32 source;
  U32 rowTile = 0;
  /// The lanes of a quad take turns to keep those of its rows.
  float squares[divideUp(kRowTiles, 4)] = {};
};

/// One warp's sums for one pass over up to so many rows.
template <typename Shape, U32 Rows>
class PipelinedSums {
  using Config = typename Shape::Config;
  using Ring = typename Config::Ring;
  using Tile = typename Shape::Tile;
  using Pipeline = ActivationPipeline<Shape, Rows>;

  static constexpr U32 kTiles = Shape::kPassTiles;
  static constexpr U32 kRowTiles = Pipeline::kRowTiles;
  static constexpr U32 kStepPieces = Tile::kFragments;
  static constexpr U32 kSlotSteps = Ring::layout().stepsInSlot(Config::Row::layout());
  static constexpr U32 kSlotDepth = kSlotSteps * Tile::kDepth;
  // A warp looks at a slot of every tile at once, which Ring::awaitFilled() must allow.
  static_assert(kTiles + Ring::kInFlight <= Ring::kSlots);

public:
  MPK_DEVICE PipelinedSums(const TaskContext &context, U32 passColumn)
      : lastColumn(smaller(context.task.tile[0].end - passColumn, Shape::kPassColumns) - 1) {}

  MPK_DEVICE void multiply(const TaskContext &context, RowBlock rows, bool isFirstPass) {
    Pipeline pipeline(context, rows, isFirstPass);
    // A slot needs the arrival of every warp, also of one without rows.
    if (!pipeline.hasRowTile(0))
      return forEachPiece(context, [](U32 /*slot*/, U32 /*piece*/, U32 /*lane*/) {});
    pipeline.start();
    forEachPiece(context, [&](U32 lastSlot, U32 piece, U32 lane) {
      multiplyPiece(context, pipeline, lastSlot, piece, lane);
    });
    pipeline.finish();
  }

  MPK_DEVICE void store(const TaskContext &context, U32 rows) {
    U32 firstRow = Pipeline::firstRowOf(context);
    if (firstRow >= rows)
      return;
    SharedTile<F32> shared = Shape::sums(context, Shape::sliceOf(context)).from(firstRow, 0);
#pragma unroll
    for (U32 back = 0; back < kTiles; ++back) {
      if (back > lastTile())
        break;
#pragma unroll
      for (U32 i = 0; i < kRowTiles; ++i)
        sums[back][i].forEach(context.lane(), [&](U32 weightRow, U32 row, float sum) {
          shared.from(i * kRowTile, (lastTile() - back) * kTileRows)(row, weightRow) = sum;
        });
    }
  }

private:
  MPK_DEVICE U32 lastTile() const { return lastColumn / Tile::kColumns; }

  /// Calls `visit(lastSlot, piece, lane)` for each piece of the warp's slice. The tiles' segments
  /// lie in consecutive slots, which end with that one.
  template <typename Visit>
  MPK_DEVICE void forEachPiece(const TaskContext &context, Visit visit) const {
    Ring ring = Ring::below(context.shared);
    U32 tiles = lastTile() + 1;
    U32 position =
        ring.reserve(tiles * divideUp(Config::kDepth, kSlotDepth), context.warp(), context.lane());
#pragma unroll 1
    for (U32 depth = 0; depth < Config::kDepth; depth += kSlotDepth) {
      // Lanes share out the slots' barriers, so that one instruction serves them all.
      TaskContext now = context.afresh();
      ring.awaitFilled(Ring::shortlyAfter(position, now.lane() < tiles ? now.lane() : 0));
      U32 steps = Config::kDepth % kSlotDepth == 0
                      ? kSlotSteps
                      : smaller(divideUp(Config::kDepth - depth, Tile::kDepth), kSlotSteps);
#pragma unroll 1
      for (U32 piece = Shape::sliceOf(now) * kStepPieces; piece < steps * kStepPieces;
           piece += (piece + 1) % kStepPieces == 0 ? (Config::kSlices - 1) * kStepPieces + 1 : 1)
        visit(Ring::index(Ring::shortlyAfter(position, tiles - 1)), piece, now.lane());
      U32 lane = context.afresh().lane();
      ring.release(Ring::shortlyAfter(position, lane), lane < tiles);
      position = Ring::shortlyAfter(position, tiles);
    }
  }

  /// There are no registers to keep weights in, so each stage reads its part of them again.
  MPK_DEVICE void multiplyPiece(const TaskContext &context, Pipeline &pipeline, U32 lastSlot,
                                U32 piece, U32 lane) {
#pragma unroll
    for (U32 first = 0; first < kRowTiles; first += Pipeline::kStageTiles) {
      if (first != 0 && !pipeline.hasRowTile(first))
        break;
      typename Pipeline::Operands operands[Pipeline::kStageTiles];
      pipeline.take(operands, first);
      U32 slot = ptx::disguised(lastSlot);
#pragma unroll
      for (U32 back = 0; back < kTiles; ++back) {
        if (back > lastTile())
          break;
        Tile::readFragments(
            Ring::below(context.shared).slot(slot + (back == 0 ? 0 : Ring::kSlots - back)),
            Ring::kPitch, piece / kStepPieces, piece % kStepPieces,
            back == 0 ? lastColumn % Tile::kColumns : Tile::kColumns - 1, lane)
            .multiplyEach(sums[back] + first, operands);
      }
    }
  }

  /// Counted from the pass's first.
  U32 lastColumn;
  /// From the last tile backwards, so that only the first can be part empty.
  Accumulator sums[kTiles][kRowTiles] = {};
};

} // namespace mpk::device

#endif
