#ifndef MPK_RUNTIME_DEVICE_LOADER_CUH
#define MPK_RUNTIME_DEVICE_LOADER_CUH

#include "runtime/device/Events.cuh"
#include "runtime/device/Ring.cuh"

namespace mpk::device {

/// A warp that fills its rows of each slot of the ring. It walks the worker's queue by itself, and
/// follows the TileStream of each task. It waits for no event, since nothing writes a weight.
template <typename Tasks>
class Loader {
  using Ring = typename Tasks::Ring;
  static constexpr U32 kRows = kTileRows / kLoaderWarps;

public:
  MPK_DEVICE Loader(const LaunchParams &launch, Ring ring, U32 thread)
      : launch(launch), ring(ring), lane(thread % kWarpSize), firstRow(thread / kWarpSize * kRows) {
  }

  /// Returns once all of the step's weights are requested, or the ring is abandoned.
  MPK_DEVICE void loadStep(const Step &step, Range queue) {
    // A lane for each descriptor, so that one round trip serves many tasks.
#pragma unroll 1
    for (U32 first = queue.begin; first < queue.end; first += kWarpSize) {
      Entry own = describe(step, smaller(first + lane, queue.end - 1));
      ptx::syncWarp();
#pragma unroll 1
      for (U32 pending = ptx::ballot(first + lane < queue.end && own.order.repeats != 0);
           pending != 0; pending &= pending - 1)
        if (!load(entryOfLane(own, ptx::lowestBit(pending))))
          return;
    }
  }

  /// A block must not leave with copies in flight.
  MPK_DEVICE void drain() const {
#pragma unroll 1
    for (U32 back = inFlight; back > 0; --back)
      ring.awaitFilled(Ring::shortlyAfter(position, 2 * Ring::kSlots - back));
  }

private:
  /// What the loader needs of one entry of the queue.
  struct Entry {
    /// The half in which this warp's rows are.
    TileHalf half;
    TileOrder order;
    U32 task;
  };

  /// Walks the selected matrices in rising order.
  struct Cursor {
    U32 nextWord = 0;
    U32 bits = 0;

    MPK_DEVICE U32 next(const U32 *selection) {
      while (bits == 0)
        bits = selection[nextWord++];
      U32 matrix = (nextWord - 1) * 32 + ptx::lowestBit(bits);
      bits &= bits - 1;
      return matrix;
    }
  };

  /// A stream may depend on all of a descriptor but its events.
  MPK_DEVICE Entry describe(const Step &step, U32 place) const {
    constexpr U32 kQuads =
        (sizeof(TaskDescriptor) - sizeof(TaskDescriptor::waits) - sizeof(TaskDescriptor::signals)) /
        16;
    union {
      Words<4> quads[kQuads];
      TaskDescriptor task;
    } copy;
#pragma unroll
    for (U32 i = 0; i < kQuads; ++i)
      copy.quads[i] = ptx::loadQuad(launch.descriptors + U64(place) * sizeof(copy) + 16 * i);
    TileStream stream = Tasks::stream(copy.task, step);
    if (step.lastPosition < copy.task.activeFrom)
      stream.order.repeats = 0;
    TileHalf half = stream.upper;
    if (firstRow >= kTileRows / 2)
      half = stream.lower;
    return {half, stream.order, copy.task.id};
  }

  static MPK_DEVICE Entry entryOfLane(const Entry &own, U32 source) {
    auto of = [&](U32 value) { return ptx::valueOfLane(value, source); };
    const TileHalf &half = own.half;
    const TileOrder &order = own.order;
    return {
        {U64(of(half.address >> 32)) << 32 | of(half.address), of(half.stride), of(half.firstRow)},
        {of(order.repeats),
         {of(order.columns.begin), of(order.columns.end)},
         of(order.passColumns),
         of(order.tileColumns),
         of(order.rowBytes),
         of(order.segmentBytes),
         of(order.matrixRows),
         of(order.matricesAtOnce),
         of(order.reusesSelection)},
        of(own.task)};
  }

  // These two have TileOrder's loops. They return false if the ring is abandoned.

  MPK_DEVICE bool load(const Entry &entry) {
    const TileOrder &order = entry.order;
    ptx::label(entry.task);
    U32 matrices = 1;
    if (order.matrixRows != 0) {
      if (!order.reusesSelection && !awaitSelection())
        return false;
      matrices = ring.countSelected(lane);
    }
#pragma unroll 1
    for (U32 repeat = 0; repeat < order.repeats; ++repeat)
#pragma unroll 1
      for (U32 first = order.columns.begin; first < order.columns.end; first += order.passColumns) {
        Range pass{first, smaller(first + order.passColumns, order.columns.end)};
        Cursor cursor;
#pragma unroll 1
        for (U32 done = 0; done < matrices; done += order.matricesAtOnce)
          if (!loadBatch(entry, pass, cursor, smaller(order.matricesAtOnce, matrices - done)))
            return false;
      }
    return true;
  }

  MPK_DEVICE bool loadBatch(const Entry &entry, Range pass, Cursor &cursor, U32 matrices) {
    const TileOrder &order = entry.order;
    // Tests for empty loops would lengthen the way from one slot to the next.
    __builtin_assume(matrices != 0);
    __builtin_assume(pass.begin < pass.end);
    Cursor start = cursor;
#pragma unroll 1
    for (U32 offset = 0; offset < order.rowBytes; offset += order.segmentBytes) {
      cursor = start;
#pragma unroll 1
      for (U32 i = 0; i < matrices; ++i) {
        U32 matrixRow =
            order.matrixRows == 0 ? 0 : cursor.next(ring.control().selection) * order.matrixRows;
#pragma unroll 1
        for (U32 column = pass.begin; column < pass.end; column += order.tileColumns) {
          if (!awaitRoom())
            return false;
          fill(entry, matrixRow, column, offset);
          position = Ring::shortlyAfter(position, 1);
        }
      }
    }
    return true;
  }

  MPK_DEVICE bool isAbandoned() const {
    bool seen = lane == 0 && ptx::loadSharedAcquireBlock(&ring.control().abandoned) != 0;
    ptx::syncWarp();
    return !ptx::allLanes(!seen);
  }

  /// The task publishes once its inputs have come, or its bounded wait for them fails and it
  /// abandons the ring. After it has published, it stays until every loader has filled its slots,
  /// so all loaders come to the same answer.
  MPK_DEVICE bool awaitSelection() {
    // All lanes have done with the last one.
    ptx::syncWarp();
    if (lane == 0)
      ptx::arrive(&ring.control().selectionWanted);
    ptx::syncWarp();
    while (!ptx::allLanes(ptx::hasPhaseEnded(&ring.control().selectionPublished, selectionParity)))
      if (isAbandoned())
        return false;
    selectionParity ^= 1;
    return true;
  }

  MPK_DEVICE bool hasRoom() const {
    return ptx::allLanes(ptx::hasPhaseEnded(ring.emptied(position), Ring::lap(position) ^ 1));
  }

  /// All loaders give up at the same slot: the first that the tasks never emptied. One that left
  /// sooner would owe its rows of a slot that the others wait to see filled. Hence the last look.
  MPK_DEVICE bool awaitRoom() {
    while (!hasRoom())
      if (isAbandoned() && !hasRoom())
        return false;
    if (inFlight == Ring::kInFlight)
      ring.awaitFilled(Ring::shortlyAfter(position, 2 * Ring::kSlots - Ring::kInFlight));
    else
      ++inFlight;
    return true;
  }

  /// Rows past the task's last column are left out.
  MPK_DEVICE void fill(const Entry &entry, U32 matrixRow, U32 column, U32 offset) const {
    const TileHalf &half = entry.half;
    const TileOrder &order = entry.order;
    U32 bytes = smaller(order.segmentBytes, order.rowBytes - offset);
    U32 ownColumn = column + (firstRow & (order.tileColumns - 1));
    U32 rows = smaller(ownColumn + kRows, larger(order.columns.end, ownColumn)) - ownColumn;
    auto source = [&](U32 row) {
      return half.address + offset +
             U64(half.firstRow + firstRow % 8 + row + matrixRow + column) * half.stride;
    };
    char *slot = ring.slot(position);
    if constexpr (ptx::kHasBulkCopies) {
      if (lane == 0)
        ptx::arriveExpectingBytes(ring.filled(position), rows * bytes);
      ptx::syncWarp();
      if (lane < rows)
        ptx::copyBulk(slot + (firstRow + lane) * Ring::kPitch, source(lane), bytes,
                      ring.filled(position), ptx::evictFirstPolicy());
    } else {
#pragma unroll
      for (U32 row = 0; row < kRows; ++row)
#pragma unroll
        for (U32 first = 0; first < Tasks::kMostSlotBytes; first += 16 * kWarpSize)
          if (U32 byte = first + 16 * lane; row < rows && byte < bytes)
            ptx::copyAsync(slot + (firstRow + row) * Ring::kPitch + byte, source(row) + byte);
      ptx::arriveAfterCopies(ring.filled(position));
    }
    ptx::syncWarp();
  }

  const LaunchParams &launch;
  Ring ring;
  U32 lane;
  /// Of those that this warp copies in each slot.
  U32 firstRow;
  U32 position = 0;
  /// The slots before `position` that this warp has not seen filled.
  U32 inFlight = 0;
  U32 selectionParity = 0;
};

} // namespace mpk::device

#endif
