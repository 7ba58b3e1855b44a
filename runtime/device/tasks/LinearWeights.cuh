// The two ways by which a warp of the linear task gets its weights. After beginChunk(), the main
// loop calls beginIteration(), then take() and refill() for each k-step, and then endIteration().

#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARWEIGHTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARWEIGHTS_CUH

#include "runtime/device/Ring.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/WeightTile.cuh"

namespace mpk::device {

/// From memory straight into registers, an iteration ahead of their use.
template <typename Shape>
class DirectWeights {
  using Config = typename Shape::Config;
  using Tile = typename Shape::Tile;
  using Row = typename Config::Row;
  static constexpr bool kIsStrided = Config::kIsStrided && Row::kCanBorrow;

public:
  /// Starts the loads of the first iteration.
  explicit MPK_DEVICE DirectWeights(const TaskContext &context) : context(context) {
    seek(context, context.task.tile[0].begin);
#pragma unroll
    for (U32 step = 0; step < Config::kStepsAhead; ++step)
      refill(step);
  }

  MPK_DEVICE void beginChunk() const {}

  /// The loads run on into the next pass, so memory stays busy through the epilogue.
  MPK_DEVICE void beginIteration(U32 passColumn, U32 depth) {
    if (depth + Shape::kIterationDepth >= Config::kDepth)
      seek(context.afresh(), passColumn + Shape::kPassColumns);
    else
      advance();
  }

  MPK_DEVICE const Tile &take(U32 /*passColumn*/, U32 /*depth*/, U32 step) const {
    return inFlight[step];
  }

  /// A row past the task's columns keeps stale values, which reach only sums that are never stored.
  MPK_DEVICE void refill(U32 step) {
    U32 offset = step * Shape::kStepStride;
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U64 source = address[half] + bytesOf(half, offset);
      Row &row = inFlight[step].half[half];
      if constexpr (kIsStrided)
        row.gather(wanted[half], source, columnStride[half], nextDepth + offset);
      else
        row.template request<Shape::kHasTail>(wanted[half], source, nextDepth + offset);
    }
  }

  MPK_DEVICE void endIteration(U32 /*passColumn*/, U32 /*depth*/) const {}

private:
  /// Points at the first iteration of a pass.
  MPK_DEVICE void seek(const TaskContext &now, U32 passColumn) {
    nextDepth = Shape::sliceDepth(now) + Tile::depthOf(now.lane());
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U32 row = Shape::tileColumn(now, passColumn) + Tile::columnOf(now.lane(), half);
      wanted[half] = row < now.task.tile[0].end;
      bool isGate = Config::kHasGate && half == 0;
      if constexpr (kIsStrided)
        columnStride[half] = now.task.innerStride[isGate];
      address[half] =
          now.row(isGate ? Config::kGate : Config::kWeight, row) + bytesOf(half, nextDepth);
    }
  }

  MPK_DEVICE void advance() {
    nextDepth += Shape::kIterationDepth;
    address[0] += bytesOf(0, Shape::kIterationDepth);
    address[1] += bytesOf(1, Shape::kIterationDepth);
  }

  MPK_DEVICE U64 bytesOf(U32 half, U32 columns) const {
    return kIsStrided ? U64(columns) * columnStride[half] : columns * Row::kColumnBytes;
  }

  const TaskContext &context;
  Tile inFlight[Config::kStepsAhead] = {};
  /// These describe the next iteration, for each half of the tile.
  U64 address[2] = {};
  U32 columnStride[2] = {};
  bool wanted[2] = {};
  U32 nextDepth = 0;
};

/// Through the ring. A narrow body takes each iteration into registers before it needs it, and the
/// first before its wait. That frees the slots early, and takes the reading of them off the
/// critical path. A wide body has registers for only one k-step.
template <typename Shape>
class RingWeights {
  using Config = typename Shape::Config;
  using Ring = typename Config::Ring;
  using Tile = typename Shape::Tile;

  static constexpr U32 kSlotSteps = Ring::layout().stepsInSlot(Config::Row::layout());
  static constexpr U32 kSlotsPerTile = divideUp(Config::kDepth, kSlotSteps *Tile::kDepth);
  /// Of one warp.
  static constexpr U32 kStepsPerSlot = kSlotSteps / Config::kSlices;
  static constexpr U32 kSlotsPerIteration = Config::kStepsAhead / kStepsPerSlot;

  static_assert(kSlotsPerIteration * kStepsPerSlot == Config::kStepsAhead);
  // A warp skips the other tiles' slots, but no more than Ring::awaitFilled() allows.
  static_assert(kSlotsPerIteration * Shape::kPassTiles + Ring::kInFlight <= Ring::kSlots);

public:
  explicit MPK_DEVICE RingWeights(const TaskContext &context) : context(context) {
    Range columns = context.task.tile[0];
    U32 tiles = divideUp(columns.end - columns.begin, Tile::kColumns);
    U32 first =
        Ring::below(context.shared).reserve(tiles * kSlotsPerTile, context.warp(), context.lane());
    position = Ring::shortlyAfter(first, Shape::tileOf(context));
    if constexpr (!Shape::kIsWide)
      readAhead(columns.begin, 0);
  }

  /// Staging needs the registers that this warp's offsets into the slots would hold.
  MPK_DEVICE void beginChunk() {
    if constexpr (!Shape::kIsWide)
      context.thread = ptx::threadIndex();
  }

  MPK_DEVICE void beginIteration(U32 passColumn, U32 depth) const {
    if constexpr (Shape::kIsWide)
      Slots(context, position, passColumn, depth).await();
  }

  MPK_DEVICE const Tile &take(U32 passColumn, U32 depth, U32 step) {
    if constexpr (Shape::kIsWide)
      Slots(context, position, passColumn, depth).read(step, taken[0]);
    return taken[Shape::kIsWide ? 0 : step];
  }

  MPK_DEVICE void refill(U32 /*step*/) const {}

  MPK_DEVICE void endIteration(U32 passColumn, U32 depth) {
    bool isLast = depth + Shape::kIterationDepth >= Config::kDepth;
    if constexpr (Shape::kIsWide)
      position = Slots(context, position, passColumn, depth).release();
    else
      readAhead(isLast ? passColumn + Shape::kPassColumns : passColumn,
                isLast ? 0 : depth + Shape::kIterationDepth);
  }

private:
  /// This warp's in one iteration. Lanes share out their barriers, so that one instruction serves
  /// them all.
  class Slots {
  public:
    MPK_DEVICE Slots(const TaskContext &context, U32 first, U32 passColumn, U32 depth)
        : context(context), ring(Ring::below(context.shared)), first(first), depth(depth),
          columns(context.task.tile[0].end - passColumn),
          tiles(smaller(divideUp(columns, Tile::kColumns), Shape::kPassTiles)),
          count(kSlotsPerTile % kSlotsPerIteration == 0
                    ? kSlotsPerIteration
                    : smaller(kSlotsPerTile - depth / Shape::kIterationDepth * kSlotsPerIteration,
                              kSlotsPerIteration)) {}

    MPK_DEVICE void await() const { ring.awaitFilled(positionOf(smaller(ownSlot(), count - 1))); }

    /// K-steps past the row's end repeat the iteration's first. They reach no sum, and conditional
    /// loads would take more registers.
    MPK_DEVICE void read(U32 step, Tile &tile) const {
      bool exists = !Shape::kHasTail ||
                    depth + Shape::sliceDepth(context) + step * Shape::kStepStride < Config::kDepth;
      tile.read(ring.slot(exists ? positionOf(step / kStepsPerSlot) : first), Ring::kPitch,
                exists ? Shape::sliceOf(context) + step % kStepsPerSlot * Config::kSlices : 0,
                columns - 1 - Shape::tileOf(context) * Tile::kColumns, context.lane());
    }

    /// Returns the position of this warp's next iteration.
    MPK_DEVICE U32 release() const {
      ring.release(positionOf(ownSlot()),
                   context.lane() < kSlotsPerIteration * Shape::kPassTiles && ownSlot() < count);
      return positionOf(count);
    }

  private:
    MPK_DEVICE U32 ownSlot() const { return context.lane() % kSlotsPerIteration; }
    MPK_DEVICE U32 positionOf(U32 slot) const {
      return slot == 0 ? first : Ring::shortlyAfter(first, slot * tiles);
    }

    const TaskContext &context;
    Ring ring;
    U32 first;
    U32 depth;
    /// From the start of the pass to the end of the task.
    U32 columns;
    U32 tiles;
    U32 count;
  };

  MPK_DEVICE void readAhead(U32 passColumn, U32 depth) {
    if (Shape::tileColumn(context, passColumn) >= context.task.tile[0].end)
      return;
    Slots slots(context, position, passColumn, depth);
    slots.await();
#pragma unroll
    for (U32 step = 0; step < Config::kStepsAhead; ++step)
      slots.read(step, taken[step]);
    position = slots.release();
  }

  TaskContext context;
  U32 position = 0;
  Tile taken[Shape::kIsWide ? 1 : Config::kStepsAhead] = {};
};

} // namespace mpk::device

#endif
