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

/// One tile. Warpgroups count their rows back from the end, so that a copy of whole groups reads
/// only rows that the step has.
struct alignas(16) ListedTile {
  U32 endRow;
  unsigned short rows;
  /// For experts, the one that the rows have chosen.
  unsigned short matrix;
  U32 firstColumn;
  /// Its shape's, or a unit fewer.
  U32 halfRows;
};

/// How a product's columns are cut. The members take its tiles in *rounds*. Narrower tiles in the
/// last rounds keep all members busy to the end.
struct ColumnCut {
  /// The first so many blocks of columns are as wide as the shape.
  U32 wideBlocks;
  U32 blocks;
};

/// It follows the stages in shared memory.
struct TiledControl {
  static constexpr U32 kMostSlots = 8;

  /// The task's next tiles.
  ListedTile tiles[kWarpSize];
  U64 barriers[kMostSlots];
  TileShape shape;
  ColumnCut cut;
  /// Of the tiles that are listed, and of those before them.
  U32 count;
  U32 earlier;
};

/// A step's rows decide the shape of the tiles, which the team's members then take in turn. Every
/// shape sums K in the same order, so the choice changes no bit.
struct TiledLayout {
  static constexpr U32 kShapes = 28;
  /// Of one stage of the largest shapes.
  static constexpr U32 kMostStageBytes = 384 * kLineBytes;
  static constexpr U32 kStaggeredSlots = 4;

  /// For all stages.
  U32 stageBytes;
  /// What the tensor cores take for one warpgroup's lines and one line of weights.
  U32 lineCycles;
  bool isGated;
  /// Weights are converted in shared memory, where four threads share a line.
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

  /// As TiledStages.cuh describes.
  MPK_ANYWHERE bool staggers() const { return usesWarpgroups && isConverted; }
  MPK_ANYWHERE U32 fewestSlots() const { return staggers() ? kStaggeredSlots : 2; }

  MPK_ANYWHERE bool suits(TileShape shape) const {
    return slotsFor(shape) >= fewestSlots() &&
           shape.weightRows() <= (isConverted ? kThreads / 4 : 256) &&
           shape.halfRows >= fewestHalfRows && shape.halfRows <= mostHalfRows;
  }

  /// With these, some shape suits. For experts, one must for any size of their blocks.
  MPK_ANYWHERE U32 fewestStageBytes(bool isGrouped) const {
    return fewestSlots() * TileShape{isGrouped ? 4U : 1U, 1, fewestHalfRows}.stageBytes();
  }

  /// For a product of so many blocks of rows, with as many rounds as the shape needs.
  MPK_ANYWHERE ColumnCut cutFor(TileShape shape, U32 rowBlocks, U32 width, U32 members) const {
    U32 wideUnits = shape.halfRows / kBoxUnit;
    U32 units = divideUp(width, TileShape{1, shape.across, kBoxUnit}.columns(isGated));
    U32 fewest = divideUp(units, wideUnits);
    if (shape.halfRows <= fewestHalfRows)
      return {fewest, fewest};
    U32 rounds = divideUp(rowBlocks * fewest, members);
    U32 wide = units - smaller(rounds * members / rowBlocks * (wideUnits - 1), units);
    // With a wide tile in every round, narrow ones would only read the rows more often.
    if (rowBlocks * wide > (rounds - 1) * members)
      return {fewest, fewest};
    return {wide, wide + divideUp(units - smaller(wide * wideUnits, units), wideUnits - 1)};
  }

  /// An estimate for one line of K of the whole product, whose `rows` make so many `rowBlocks`.
  MPK_ANYWHERE float cyclesFor(TileShape shape, ColumnCut cut, U32 rows, U32 rowBlocks,
                               U32 members) const {
    // In cycles, a line when all SMs load.
    constexpr float kLineTogether = 4.5F;
    TileShape narrow{shape.down, shape.across, shape.halfRows - kBoxUnit};
    U32 wideRounds = divideUp(rowBlocks * cut.wideBlocks, members);
    U32 narrowRounds = divideUp(rowBlocks * cut.blocks, members) - wideRounds;
    // Both are times `members`, which spares a division.
    float alone = float(wideRounds * stageCycles(shape) + narrowRounds * stageCycles(narrow)) *
                  float(members);
    U32 weightRows =
        cut.wideBlocks * shape.weightRows() + (cut.blocks - cut.wideBlocks) * narrow.weightRows();
    float together =
        (float(cut.blocks) * float(rows) + float(rowBlocks) * float(weightRows)) * kLineTogether;
    return (alone > together ? alone : together) + 0.125F * together;
  }

  MPK_ANYWHERE U32 stageCycles(TileShape shape) const {
    // A stage's barrier and waits, a line when one SM loads, and one that is converted.
    constexpr U32 kLeast = 450;
    constexpr U32 kLineAlone = 2;
    constexpr U32 kLineConverted = 5;
    U32 products = shape.down * shape.across * (2 * shape.halfRows + kBoxUnit) * lineCycles;
    U32 least = kLeast + (isConverted ? shape.weightRows() * kLineConverted : 0);
    return larger(larger(products, least), (shape.rows() + shape.weightRows()) * kLineAlone);
  }

  MPK_ANYWHERE U32 sharedBytes() const {
    return (usesWarpgroups ? kSwizzleBytes : 0) + stageBytes + sizeof(TiledControl);
  }
};

} // namespace mpk::device

#endif
