#ifndef MPK_RUNTIME_DEVICE_TILESTREAM_CUH
#define MPK_RUNTIME_DEVICE_TILESTREAM_CUH

#include "runtime/device/Ptx.cuh"
#include "runtime/device/RingLayout.h"

namespace mpk::device {

/// The loaders fill a slot for each turn of the innermost of these loops:
///
///   for each of `repeats`
///     for each pass, of `passColumns` of the `columns`
///       for each batch, of `matricesAtOnce` of the selected matrices, in rising order
///         for each segment, of `segmentBytes` of the `rowBytes`
///           for each matrix of the batch
///             for each tile of the pass, of `tileColumns`
struct TileOrder {
  /// Zero for a task that takes nothing.
  U32 repeats;
  Range columns;
  U32 passColumns;
  U32 tileColumns;
  U32 rowBytes;
  U32 segmentBytes;
  /// From one matrix of a stack to the next, where the task selects among them as it runs, by
  /// Ring::publishSelection(). Zero where there is one matrix.
  U32 matrixRows;
  U32 matricesAtOnce;
  /// Whether it keeps the selection of the task before it, and so publishes none.
  U32 reusesSelection;
};

/// Eight rows of every tile. Those of the tile at column c start at row `firstRow + c`.
struct TileHalf {
  U64 address;
  U32 stride;
  U32 firstRow;
};

/// The weights that a task takes from the ring. It must empty exactly the slots that it declares:
///
///   static TileStream stream(const TaskDescriptor &, const Step &);
struct TileStream {
  TileHalf upper;
  TileHalf lower;
  TileOrder order;

  /// The task's columns of one matrix, once. `upper` and `lower` are operands, and Tile is a
  /// WeightTile.
  template <typename Ring, typename Tile, U32 Depth>
  static MPK_DEVICE TileStream of(const TaskDescriptor &task, U32 upper, U32 lower, U32 lowerRow,
                                  U32 passTiles) {
    constexpr RowLayout kRow = Tile::Row::layout();
    constexpr U32 kRowBytes = kRow.streamBytes(Depth);
    constexpr U32 kSegmentBytes = kRow.bytesOfSteps(Ring::layout().stepsInSlot(kRow));
    static_assert(kRowBytes % 16 == 0 && kSegmentBytes % 16 == 0, "copies are 16 bytes each");
    static_assert(!Tile::Row::kCanBorrow || Depth % kRow.stepDepth == 0, "a slot has no zeros");

    return {.upper = {task.address[upper], task.stride[upper], 0},
            .lower = {task.address[lower], task.stride[lower], lowerRow},
            .order = {.repeats = 1,
                      .columns = task.tile[0],
                      .passColumns = passTiles * Tile::kColumns,
                      .tileColumns = Tile::kColumns,
                      .rowBytes = kRowBytes,
                      .segmentBytes = kSegmentBytes,
                      .matrixRows = 0,
                      .matricesAtOnce = 1,
                      .reusesSelection = 0}};
  }
};

} // namespace mpk::device

#endif
