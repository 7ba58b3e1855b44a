#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONWORK_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONWORK_CUH

#include "runtime/device/Math.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// Deals out one KV head's attention among the tasks of all its splits. An *item* is one split of
/// one segment, and has a *ticket*.
///
/// With several segments, only the items that have positions get tickets. Each task starts with
/// that of its own number, and steals the next free one for each that it takes. There are then as
/// many steals as items, so the counter is back at zero when the step ends. Otherwise each task
/// keeps to its own split.
template <typename Config>
class AttentionWork {
public:
  struct Item {
    /// Not a segment of the step, if nothing is left.
    U32 segment;
    U32 split;
  };

  /// Also steals the next ticket, so that its round trip overlaps this item's loads.
  static MPK_DEVICE Item begin(const TaskContext &context, U32 ticket) {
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

    // Until this barrier, other threads may still be reading the ticket.
    ptx::syncBlock();
    if (context.thread == kStealingThread)
      context.worker.ticket =
          Config::kSplits +
          (total <= Config::kSplits
               ? 0
               : ptx::countRelaxedGpu(counterAddress(context.launch, context.task.stealCounter),
                                      total - 1));
    ptx::syncWarp();
    bool isPastEven = ticket >= end - odd;
    bool isPastOdd = ticket >= end;
    return {ptx::sumOfLanes(isPastEven + isPastOdd),
            ticket - ptx::sumOfLanes(isPastEven * even + isPastOdd * odd)};
  }

  /// A barrier must have come since begin(), as one does in any item that has positions.
  static MPK_DEVICE U32 next(const TaskContext &context, U32 ticket) {
    return steals(context) ? context.worker.ticket : ticket + Config::kSplits;
  }

private:
  /// Its warp neither copies the cache nor waits for events.
  static constexpr U32 kStealingThread = (kWarps / 2 + 1) * kWarpSize;

  static MPK_DEVICE bool steals(const TaskContext &context) {
    return Config::kSplits > 1 && context.step().segmentCount > 1 &&
           context.task.stealCounter != kNoCounter;
  }

  static MPK_DEVICE U32 itemsOf(const Step &step, U32 index) {
    const Segment &segment = step.segment[smaller(index, step.segmentCount - 1)];
    U32 runs = divideUp(segment.firstPosition + segment.rowCount, Config::kRunPositions);
    return index < step.segmentCount ? smaller(runs, Config::kSplits) : 0;
  }
};

} // namespace mpk::device

#endif
