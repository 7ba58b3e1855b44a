#ifndef MPK_RUNTIME_DEVICE_LOADER_CUH
#define MPK_RUNTIME_DEVICE_LOADER_CUH

#include "runtime/device/Events.cuh"
#include "runtime/device/Math.cuh"
#include "runtime/device/Ring.cuh"
#include "runtime/device/tasks/Operands.h"

namespace mpk::device {

/// A warp that fills its rows of each slot of the ring. It walks the worker's queue by itself and
/// waits for no event, since nothing writes a weight.
template <typename Tasks>
class Loader {
  using Ring = typename Tasks::Ring;
  static constexpr U32 kRows = 16 / kLoaderWarps;

public:
  MPK_DEVICE Loader(const LaunchParams &launch, Ring ring, U32 thread)
      : launch(launch), ring(ring), lane(thread % kWarpSize), firstRow(thread / kWarpSize * kRows) {
  }

  /// Returns once all of the step's weights are requested, or the ring is abandoned.
  MPK_DEVICE void loadStep(const Step &step, Range queue) {
    // A lane for each descriptor, so that one round trip serves many tasks.
#pragma unroll 1
    for (U32 first = queue.begin; first < queue.end; first += kWarpSize) {
      Matrix own = describe(step, smaller(first + lane, queue.end - 1));
#pragma unroll 1
      for (U32 pending = ptx::ballot(first + lane < queue.end && own.runs != 0); pending != 0;
           pending &= pending - 1)
        if (!load(own.ofLane(ptx::lowestBit(pending))))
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
  /// One task's weights.
  struct Matrix {
    /// Of the first row of the upper and the lower half of the first tile.
    U64 address[2];
    U32 stride[2];
    U32 columns;
    U32 rowBytes;
    U32 slotBytes;
    U32 tiles;
    U32 tileColumns;
    U32 runs;
    U32 task;

    MPK_DEVICE Matrix ofLane(U32 source) const {
      auto of = [&](U32 value) { return ptx::valueOfLane(value, source); };
      auto wideOf = [&](U64 value) { return U64(of(value >> 32)) << 32 | of(value); };
      return {{wideOf(address[0]), wideOf(address[1])},
              {of(stride[0]), of(stride[1])},
              of(columns),
              of(rowBytes),
              of(slotBytes),
              of(tiles),
              of(tileColumns),
              of(runs),
              of(task)};
    }
  };

  MPK_DEVICE Matrix describe(const Step &step, U32 place) const {
    U64 task = launch.descriptors + U64(place) * sizeof(TaskDescriptor);
    Words<4> head = ptx::loadQuad(task);
    Words<2> tile = ptx::loadPair(MPK_MEMBER_ADDRESS(task, TaskDescriptor, tile));
    auto locate = [&](U32 operand, U32 &stride) {
      Words<2> base = ptx::loadPair(MPK_MEMBER_ADDRESS(task, TaskDescriptor, address[operand]));
      stride = ptx::loadWord(MPK_MEMBER_ADDRESS(task, TaskDescriptor, stride[operand]));
      return (U64(base.word[1]) << 32 | base.word[0]) + U64(tile.word[0]) * stride;
    };
    U32 weightStride = 0;
    U32 gateStride = 0;
    U64 weight = locate(LinearOperands::kWeight, weightStride);
    U64 gate = locate(LinearOperands::kGate, gateStride);

    RingUse use = Tasks::ringUse(head.word[0]);
    U32 rows = use.isOnOutputRows ? step.outputCount : step.rowCount;
    return {{use.isGated ? gate : weight, use.isGated ? weight : weight + 8 * U64(weightStride)},
            {use.isGated ? gateStride : weightStride, weightStride},
            tile.word[1] - tile.word[0],
            use.rowBytes,
            use.slotBytes,
            use.tiles,
            use.isGated ? 8U : 16U,
            use.rowBytes != 0 ? divideUp(rows, use.rowsPerRun) : 0,
            head.word[2]};
  }

  MPK_DEVICE bool load(const Matrix &matrix) {
    ptx::label(matrix.task);
    U32 passColumns = matrix.tiles * matrix.tileColumns;
#pragma unroll 1
    for (U32 run = 0; run < matrix.runs; ++run)
#pragma unroll 1
      for (U32 pass = 0; pass < matrix.columns; pass += passColumns)
#pragma unroll 1
        for (U32 offset = 0; offset < matrix.rowBytes; offset += matrix.slotBytes)
#pragma unroll 1
          for (U32 column = pass; column < smaller(pass + passColumns, matrix.columns);
               column += matrix.tileColumns) {
            if (!awaitRoom())
              return false;
            fill(matrix, column, offset);
            position = Ring::shortlyAfter(position, 1);
          }
    return true;
  }

  MPK_DEVICE bool hasRoom() const {
    return ptx::allLanes(ptx::hasPhaseEnded(ring.emptied(position), Ring::lap(position) ^ 1));
  }

  MPK_DEVICE bool isAbandoned() const {
    bool seen = lane == 0 && ptx::loadSharedAcquireBlock(ring.abandoned()) != 0;
    ptx::syncWarp();
    return !ptx::allLanes(!seen);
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

  MPK_DEVICE void fill(const Matrix &matrix, U32 column, U32 offset) const {
    U32 bytes = smaller(matrix.slotBytes, matrix.rowBytes - offset);
    auto isWanted = [&](U32 row) {
      return column + (row & (matrix.tileColumns - 1)) < matrix.columns;
    };
    auto source = [&](U32 row) {
      return (row < 8 ? matrix.address[0] : matrix.address[1]) + offset +
             U64(column + row % 8) * (row < 8 ? matrix.stride[0] : matrix.stride[1]);
    };
    char *slot = ring.slot(position);
    if constexpr (ptx::kHasBulkCopies) {
      bool copies = lane < kRows && isWanted(firstRow + lane);
      U32 rows = ptx::countBits(ptx::ballot(copies));
      if (lane == 0)
        ptx::arriveExpectingBytes(ring.filled(position), rows * bytes);
      ptx::syncWarp();
      if (copies)
        ptx::copyBulk(slot + (firstRow + lane) * Ring::kPitch, source(firstRow + lane), bytes,
                      ring.filled(position), ptx::evictFirstPolicy());
    } else {
#pragma unroll
      for (U32 row = 0; row < kRows; ++row)
#pragma unroll
        for (U32 first = 0; first < Tasks::kMostSlotBytes; first += 16 * kWarpSize)
          if (U32 byte = first + 16 * lane; isWanted(firstRow + row) && byte < bytes)
            ptx::copyAsync(slot + (firstRow + row) * Ring::kPitch + byte,
                           source(firstRow + row) + byte);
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
};

} // namespace mpk::device

#endif
