#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONWORK_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONWORK_CUH

#include "runtime/device/tasks/AttentionShape.cuh"

namespace mpk::device {

/// Deals out one KV head's attention among the tasks of all its splits. An *item* is one split of
/// one segment, and has a *ticket*.
///
/// With several segments, only the items that have positions get tickets. Each task starts with
/// that of its own number, and steals the next free one for each that it takes. There are then as
/// many steals as items, so the counter is back at zero when the step ends. Otherwise each task
/// keeps to its own split.
///
/// One warp of a task runs this, and writes the task's turns for the others.
template <typename Shape>
class AttentionWork {
  using Config = typename Shape::Config;

public:
  explicit MPK_DEVICE AttentionWork(const TaskContext &context)
      : ticket(context.task.tile[1].begin) {}

  /// Must come between any two calls of plan(), early enough to hide its round trip.
  MPK_DEVICE void steal(const TaskContext &context) {
    if (itemsToShare != 0 && context.lane() == 0)
      stolen = itemsToShare <= Config::kSplits
                   ? 0
                   : ptx::countRelaxedGpu(counterAddress(context.launch, context.task.stealCounter),
                                          itemsToShare - 1);
    ptx::syncWarp();
    itemsToShare = 0;
  }

  /// Writes the turn of this number.
  MPK_DEVICE void plan(const TaskContext &context, U32 number) {
    AttentionTurn turn = {};
    if (number != 0)
      turn = Shape::turn(context, number - 1);
    if (number == 0 || (turn.block.count != 0 && !continueItem(turn))) {
      if (number != 0)
        ticket = Config::kSplits + (steals(context) ? ptx::valueOfLane(stolen, 0) : ticket);
      beginItem(context, turn);
    }
    if (context.lane() == 0)
      Shape::turn(context, number) = turn;
    ptx::syncWarp();
  }

private:
  struct Item {
    /// Not a segment of the step, if nothing is left.
    U32 segment;
    U32 split;
  };

  /// Moves on to the block's next tile, or else to the item's next block.
  MPK_DEVICE bool continueItem(AttentionTurn &turn) {
    QueryBlock &block = turn.block;
    turn.position = Shape::tilePosition(block.split, ++tile);
    turn.startsBlock = false;
    turn.isCopied = true;
    if (turn.position < block.endPosition)
      return true;
    if (block.first == 0)
      return false;
    U32 lastTile = tile - 1;
    bool hasPositions = beginBlock(turn, block.first);
    block.cachedEnd = block.endPosition;
    turn.isCopied = tile != lastTile;
    return hasPositions;
  }

  /// The last queries go first: they pass every new position, and append them for the others.
  MPK_DEVICE void beginItem(const TaskContext &context, AttentionTurn &turn) {
    // Only without stealing are there tickets for items that have no positions.
#pragma unroll 1
    for (;; ticket += Config::kSplits) {
      auto [index, split] = itemOfTicket(context);
      turn = {};
      if (index >= context.step().segmentCount)
        return;
      const Segment &segment = context.step().segment[index];
      turn.block = {segment, index, split, 0, 0, 0, segment.firstPosition};
      turn.isCopied = true;
      if (beginBlock(turn, segment.rowCount * Config::kGroup))
        return;
    }
  }

  /// That of the queries before `end`. Returns whether they see any position of the split.
  MPK_DEVICE bool beginBlock(AttentionTurn &turn, U32 end) {
    QueryBlock &block = turn.block;
    block.count = smaller(end, Shape::kQueries);
    block.first = end - block.count;
    block.endPosition = block.segment.firstPosition + divideUp(end, Config::kGroup);
    tile = Shape::firstTile(block.segment, block.split);
    turn.position = Shape::tilePosition(block.split, tile);
    turn.startsBlock = true;
    return turn.position < block.endPosition;
  }

  MPK_DEVICE Item itemOfTicket(const TaskContext &context) {
    if (!steals(context))
      return {ticket / Config::kSplits, ticket % Config::kSplits};
    static_assert(kMaxSequences == 2 * kWarpSize, "a lane counts two segments");
    U32 even = itemsOf(context.step(), 2 * context.lane());
    U32 odd = itemsOf(context.step(), 2 * context.lane() + 1);
    U32 end = even + odd;
#pragma unroll
    for (U32 distance = 1; distance < kWarpSize; distance *= 2) {
      U32 earlier = ptx::valueOfLane(end, (context.lane() - distance) % kWarpSize);
      end += context.lane() >= distance ? earlier : 0;
    }
    U32 total = ptx::valueOfLane(end, kWarpSize - 1);
    if (ticket >= total)
      return {kMaxSequences, 0};
    itemsToShare = total;
    bool isPastEven = ticket >= end - odd;
    bool isPastOdd = ticket >= end;
    return {ptx::sumOfLanes(isPastEven + isPastOdd),
            ticket - ptx::sumOfLanes(isPastEven * even + isPastOdd * odd)};
  }

  static MPK_DEVICE bool steals(const TaskContext &context) {
    return Config::kSplits > 1 && context.step().segmentCount > 1 &&
           context.task.stealCounter != kNoCounter;
  }

  static MPK_DEVICE U32 itemsOf(const Step &step, U32 index) {
    const Segment &segment = step.segment[smaller(index, step.segmentCount - 1)];
    U32 runs = divideUp(segment.firstPosition + segment.rowCount, Config::kRunPositions);
    return index < step.segmentCount ? smaller(runs, Config::kSplits) : 0;
  }

  U32 ticket;
  /// Among the split's.
  U32 tile = 0;
  /// Zero unless a steal is due.
  U32 itemsToShare = 0;
  /// In lane 0.
  U32 stolen = 0;
};

} // namespace mpk::device

#endif
