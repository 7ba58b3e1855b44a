// How the tiled product divides its work and its shared memory. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDLAYOUT_H
#define MPK_RUNTIME_DEVICE_TASKS_TILEDLAYOUT_H

#include "runtime/device/RingLayout.h"

namespace mpk::device {

/// A *line* is so much of one row of activations or of weights, along K.
constexpr U32 kLineBytes = 128;
/// After so many bytes, the swizzle repeats.
constexpr U32 kSwizzleBytes = 8 * kLineBytes;
constexpr U32 kGroupWarps = 4;
/// The rows of activations that one warpgroup multiplies.
constexpr U32 kGroupRows = 64;

/// A matrix has a tensor map for boxes of 1 to kBoxHeights times kBoxUnit lines.
constexpr U32 kBoxUnit = 16;
constexpr U32 kBoxHeights = 4;
constexpr U32 kTensorMapBytes = 128;

/// The outputs that a task computes at once. Warpgroups lie `down` by `across` in it, and each
/// takes two *halves* of weight rows: neighbouring ones, or those of the gate and the up projection
/// for the same columns. A *stage* has a line of each of its rows, and then of each half's.
struct TileShape {
  U32 down;
  U32 across;
  U32 halfRows;

  MPK_ANYWHERE U32 rows() const { return down * kGroupRows; }
  MPK_ANYWHERE U32 weightRows() const { return across * 2 * halfRows; }
  MPK_ANYWHERE U32 groupColumns(bool isGated) const { return (isGated ? 1 : 2) * halfRows; }
  MPK_ANYWHERE U32 columns(bool isGated) const { return across * groupColumns(isGated); }
  MPK_ANYWHERE U32 stageBytes() const { return (rows() + weightRows()) * kLineBytes; }
};

/// The rows of one tile, and for experts the one that they have chosen. Warpgroups count their rows
/// back from the end, so that a copy of whole groups reads only rows that the step has.
struct alignas(16) RowSpan {
  U32 end;
  U32 count;
  U32 matrix;
  /// The tile's first.
  U32 column;
};

/// It follows the stages in shared memory.
struct TiledControl {
  static constexpr U32 kMostSlots = 8;

  /// The task's next tiles.
  RowSpan tiles[kWarpSize];
  U64 filled[kMostSlots];
  TileShape shape;
};

/// A step's rows decide the shape of the tiles, which the team's members then take in turn. Every
/// shape sums K in the same order, so the choice changes no bit.
struct TiledLayout {
  static constexpr U32 kShapes = 28;
  /// So that any block of an expert's rows has a shape.
  static constexpr U32 kFewestBytes = 2 * (4 * kGroupRows + 2 * kBoxUnit) * kLineBytes;

  /// For all stages.
  U32 stageBytes;
  /// What the tensor cores take for one warpgroup's lines and one line of weights.
  U32 lineCycles;
  bool isGated;
  /// Weights pass through registers, where four threads share a line.
  bool isConverted;
  /// The values of `halfRows` that there is code for.
  U32 fewestHalfRows;
  U32 mostHalfRows;
  bool usesWarpgroups;

  static MPK_ANYWHERE TileShape shapeOf(U32 index) {
    U32 digit = index / kBoxHeights * 4;
    return {0x4322111U >> digit & 15, 0x1121421U >> digit & 15,
            (index % kBoxHeights + 1) * kBoxUnit};
  }

  /// For experts, whose rows must be cut into blocks before any product. Few of them should need a
  /// second block.
  static MPK_ANYWHERE U32 blockRowsFor(U32 assignments, U32 experts) {
    U32 ample = assignments * 3 / (2 * experts);
    return ample <= kGroupRows       ? kGroupRows
           : ample <= 2 * kGroupRows ? 2 * kGroupRows
                                     : 4 * kGroupRows;
  }

  /// The stages that shared memory holds at once.
  MPK_ANYWHERE U32 slotsFor(TileShape shape) const {
    U32 fitting = smaller(stageBytes / shape.stageBytes(), TiledControl::kMostSlots);
    return fitting > 4 ? fitting / 2 * 2 : fitting;
  }

  MPK_ANYWHERE bool suits(TileShape shape) const {
    return slotsFor(shape) >= 2 && shape.weightRows() <= (isConverted ? kThreads / 4 : 256) &&
           shape.halfRows >= fewestHalfRows && shape.halfRows <= mostHalfRows;
  }

  /// An estimate for one line of K of the whole product, whose `rows` make so many `blocks`.
  MPK_ANYWHERE float cyclesFor(TileShape shape, U32 rows, U32 blocks, U32 width,
                               U32 members) const {
    // In cycles: a stage's barrier and waits, and a line when one SM loads, and when all do.
    constexpr U32 kLeast = 450;
    constexpr U32 kLineAlone = 2;
    constexpr float kLineTogether = 4.5F;
    U32 columnBlocks = divideUp(width, shape.columns(isGated));
    U32 products = shape.down * shape.across * (2 * shape.halfRows + kBoxUnit) * lineCycles;
    U32 stage = larger(larger(products, kLeast), (shape.rows() + shape.weightRows()) * kLineAlone);
    float alone = float(divideUp(blocks * columnBlocks, members)) * float(stage);
    float together =
        float(columnBlocks) * float(rows + blocks * shape.weightRows()) * kLineTogether;
    // Both are times `members`, which spares a division.
    alone *= float(members);
    return (alone > together ? alone : together) + 0.125F * together;
  }

  MPK_ANYWHERE U32 sharedBytes() const {
    return (usesWarpgroups ? kSwizzleBytes : 0) + stageBytes + sizeof(TiledControl);
  }
};

} // namespace mpk::device

#endif
