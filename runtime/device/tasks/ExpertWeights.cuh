// The two ways by which a warp gets its slice of one tile of one expert. In each iteration it calls
// request(), then await() and take() for every eight assignments, and then release().

#ifndef MPK_RUNTIME_DEVICE_TASKS_EXPERTWEIGHTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EXPERTWEIGHTS_CUH

#include "runtime/device/Ring.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/WeightTile.cuh"

namespace mpk::device {

/// From memory straight into registers.
template <typename Shape>
class DirectExpertWeights {
  using Config = typename Shape::Config;
  using Tile = typename Shape::Tile;
  using Row = typename Config::Row;

public:
  MPK_DEVICE DirectExpertWeights(const TaskContext &context, U32 expert, U32 tileColumn)
      : laneDepth(Shape::sliceDepth(context) + Tile::depthOf(context.lane())) {
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U32 column = tileColumn + Tile::columnOf(context.lane(), half);
      wanted[half] = column < context.task.tile[0].end;
      address[half] = Shape::weightRow(context, expert, column, half != 0);
    }
  }

  MPK_DEVICE void request(U32 depth) {
    U32 own = depth + laneDepth;
#pragma unroll
    for (U32 step = 0; step < Config::kSteps; ++step)
#pragma unroll
      for (U32 half = 0; half < 2; ++half)
        loaded[step].half[half].template request<Shape::kHasTail>(
            wanted[half],
            address[half] + own * Row::kColumnBytes + step * Shape::kStepStride * Row::kColumnBytes,
            own + step * Shape::kStepStride);
  }

  MPK_DEVICE void await(U32 /*depth*/) const {}

  MPK_DEVICE const Tile &take(U32 /*depth*/, U32 step) {
    for (Row &half : loaded[step].half)
      half.renew();
    return loaded[step];
  }

  MPK_DEVICE void release(U32 /*depth*/) const {}

private:
  U32 laneDepth;
  U64 address[2];
  bool wanted[2];
  Tile loaded[Config::kSteps] = {};
};

/// Through the ring. A slot lasts for whole iterations, and each k-step is read as it is needed.
template <typename Shape>
class RingExpertWeights {
  using Config = typename Shape::Config;
  using Ring = typename Config::Ring;
  using Tile = typename Shape::Tile;

  static constexpr U32 kSlotDepth =
      Ring::layout().stepsInSlot(Config::Row::layout()) * Tile::kDepth;
  static_assert(kSlotDepth % Shape::kIterationDepth == 0);
  // A warp skips the other tiles' slots, but no more than Ring::awaitRefilled() allows.
  static_assert(Shape::expertsAtOnce() * Config::kTiles <= Ring::kSlots);

public:
  static constexpr U32 kSlotsPerTile = divideUp(Config::kDepth, kSlotDepth);

  /// The tile's slots are `stride` apart, from `position` on.
  MPK_DEVICE RingExpertWeights(const TaskContext &context, U32 position, U32 stride, U32 tileColumn)
      : context(context), ring(Ring::below(context.shared)), position(position), stride(stride),
        lastColumn(context.task.tile[0].end - 1 - tileColumn) {}

  MPK_DEVICE void request(U32 /*depth*/) const {}

  MPK_DEVICE void await(U32 depth) const {
    if (depth % kSlotDepth == 0)
      ring.awaitRefilled(position);
  }

  MPK_DEVICE Tile take(U32 depth, U32 step) const {
    Tile tile;
    tile.read(ring.slot(position), Ring::kPitch,
              depth % kSlotDepth / Tile::kDepth + Shape::sliceOf(context) + step * Config::kSlices,
              lastColumn, context.lane());
    return tile;
  }

  MPK_DEVICE void release(U32 depth) {
    U32 end = depth + Shape::kIterationDepth;
    if (end % kSlotDepth != 0 && end < Config::kDepth)
      return;
    ring.release(position, context.lane() < kWarps / Config::kSlices);
    position = Ring::shortlyAfter(position, stride);
  }

private:
  const TaskContext &context;
  Ring ring;
  U32 position;
  U32 stride;
  U32 lastColumn;
};

} // namespace mpk::device

#endif
