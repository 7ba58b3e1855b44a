#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARRINGWEIGHTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARRINGWEIGHTS_CUH

#include "runtime/device/Ring.cuh"
#include "runtime/device/tasks/LinearShape.cuh"

namespace mpk::device {

/// One warp's weights on their way from the ring into `mma`'s A operand.
///
/// The narrow body takes each round into registers before it needs it, and the first before its
/// wait. That frees the slots early, and takes the reading of them off the critical path.
template <typename Shape>
class RingWeights {
  using Config = typename Shape::Config;
  using Ring = typename Config::Ring;
  using Row = typename Shape::Row;

  /// Of one warp's.
  static constexpr U32 kStepsPerSlot = Config::kSlotSteps / Shape::kSlices;
  static constexpr U32 kSlotsPerRound = Shape::kStepsAhead / kStepsPerSlot;
  static constexpr U32 kSlotsPerTile =
      divideUp(Config::kDepth, Config::kSlotSteps *Shape::kStepDepth);

  static_assert(kSlotsPerRound * kStepsPerSlot == Shape::kStepsAhead, "a round is whole slots");
  static_assert(Row::kStreamBytes % 32 == 0 &&
                Row::bytesOfSteps(Config::kSlotSteps) <= Ring::kPitch);
  static_assert(Row::kIsPacked || Config::kDepth % Shape::kStepDepth == 0, "a slot has no zeros");
  // A warp skips the other tiles' slots. The loader requested its last one after it saw those that
  // come next filled in the lap before, so the warp cannot mistake that lap's phase for its own.
  static_assert(kSlotsPerRound * Shape::kTiles + Ring::kInFlight <= Ring::kSlots);

public:
  explicit MPK_DEVICE RingWeights(const TaskContext &context) {
    Range columns = context.task.tile[0];
    U32 &untaken = ringOf(context).untaken(context.warp());
    U32 first = untaken;
    ptx::syncWarp();
    if (context.lane() == 0)
      untaken = Ring::after(first, divideUp(columns.end - columns.begin, Shape::kTileColumns) *
                                       kSlotsPerTile);
    ptx::syncWarp();
    position = Ring::shortlyAfter(first, Shape::tileOf(context));
    if constexpr (!Shape::kWide)
      take(context, columns.begin, 0);
  }

  MPK_DEVICE void beginRound(const TaskContext &context, U32 passColumn, U32 depth) const {
    if constexpr (Shape::kWide)
      Round(context, position, passColumn, depth).await();
  }

  /// The wide body has no registers for a whole round.
  MPK_DEVICE void beginStep(const TaskContext &context, U32 passColumn, U32 depth, U32 step) {
    if constexpr (Shape::kWide)
      Round(context, position, passColumn, depth).read(step, taken[0]);
  }

  MPK_DEVICE const auto &rowsOf(U32 step) const { return taken[Shape::kWide ? 0 : step]; }

  MPK_DEVICE void endStep(U32 /*step*/) const {}

  MPK_DEVICE void endRound(const TaskContext &context, U32 passColumn, U32 depth) {
    bool isLast = depth + Shape::kRoundDepth >= Config::kDepth;
    if constexpr (Shape::kWide)
      position = Round(context, position, passColumn, depth).release();
    else
      take(context, isLast ? passColumn + Shape::kPassColumns : passColumn,
           isLast ? 0 : depth + Shape::kRoundDepth);
  }

private:
  static MPK_DEVICE Ring ringOf(const TaskContext &context) {
    return {context.shared - Ring::kSharedBytes};
  }

  /// This warp's slots in one round. Lanes share out their barriers, so that one instruction serves
  /// them all.
  class Round {
  public:
    MPK_DEVICE Round(const TaskContext &context, U32 first, U32 passColumn, U32 depth)
        : context(context), ring(ringOf(context)), first(first), depth(depth),
          columns(context.task.tile[0].end - passColumn),
          tiles(smaller(divideUp(columns, Shape::kTileColumns), Shape::kTiles)),
          slots(kSlotsPerTile % kSlotsPerRound == 0
                    ? kSlotsPerRound
                    : smaller(kSlotsPerTile - depth / Shape::kRoundDepth * kSlotsPerRound,
                              kSlotsPerRound)) {}

    MPK_DEVICE void await() const { ring.awaitFilled(positionOf(smaller(ownSlot(), slots - 1))); }

    /// Lanes past the tile's last row repeat it, and steps past the row's end repeat the round's
    /// first. Neither reaches a stored sum, and conditional loads would take more registers.
    MPK_DEVICE void read(U32 step, Row (&halves)[2]) const {
      bool exists =
          Config::kDepth % Shape::kRoundDepth == 0 ||
          depth + Shape::sliceOf(context) * Shape::kStepDepth + step * Shape::kCycleDepth <
              Config::kDepth;
      U32 lastRow = columns - 1 - Shape::tileOf(context) * Shape::kTileColumns;
      U32 upper = smaller(context.lane() / 4, lastRow);
      U32 lower = Shape::kGated ? upper + 8 : smaller(context.lane() / 4 + 8, lastRow);
      U32 inSlot = exists ? Shape::sliceOf(context) + step % kStepsPerSlot * Shape::kSlices : 0;
      const char *slot = ring.slot(exists ? positionOf(step / kStepsPerSlot) : first);
      halves[0].read(slot + upper * Ring::kPitch, inSlot, context.lane() % 4);
      halves[1].read(slot + lower * Ring::kPitch, inSlot, context.lane() % 4);
    }

    /// Returns the position of this warp's next round.
    MPK_DEVICE U32 release() const {
      // An arrival does not wait for loads that are still open, which the refill could overtake.
      ptx::fenceSharedForBulkCopies();
      ptx::syncWarp();
      if (context.lane() < kSlotsPerRound * Shape::kTiles && ownSlot() < slots)
        ptx::arrive(ring.emptied(positionOf(ownSlot())));
      ptx::syncWarp();
      return positionOf(slots);
    }

  private:
    MPK_DEVICE U32 ownSlot() const { return context.lane() % kSlotsPerRound; }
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
    U32 slots;
  };

  MPK_DEVICE void take(const TaskContext &context, U32 passColumn, U32 depth) {
    if (passColumn + Shape::tileOf(context) * Shape::kTileColumns >= context.task.tile[0].end)
      return;
    Round round(context, position, passColumn, depth);
    round.await();
#pragma unroll
    for (U32 step = 0; step < Shape::kStepsAhead; ++step)
      round.read(step, taken[step]);
    position = round.release();
  }

  U32 position = 0;
  Row taken[Shape::kWide ? 1 : Shape::kStepsAhead][2] = {};
};

} // namespace mpk::device

#endif
