#ifndef MPK_RUNTIME_DEVICE_STEPS_CALLERLISTS_CUH
#define MPK_RUNTIME_DEVICE_STEPS_CALLERLISTS_CUH

#include "runtime/device/steps/StepContext.cuh"

namespace mpk::device {

/// The base of a reader, which makes the step from a caller's lists, without its padding rows, and
/// checks all that the proof and the tasks assume of it. Every worker does so for itself.
class CallerLists {
protected:
  using Integer = long long;

  struct Sequence {
    Integer start;
    Integer length;
    Integer pages;
  };

  /// The start of a reader's shared memory.
  struct Sequences {
    Sequence sequence[kMaxSequences + 1];
    U32 sequenceOfSegment[kMaxSequences];
    /// The step's last position.
    U32 longest;
  };

  /// A page that a segment reads or writes.
  struct UsedPage {
    U32 group;
    U32 sequence;
    U32 page;
    /// From the page's first to the end of the segment.
    Range positions;
  };

  explicit MPK_DEVICE CallerLists(const StepContext &context)
      : context(context), launch(context.launch), caller(launch.caller), step(context.worker.step),
        own(context.thread), seen(context.scratch<Sequences>()) {}

  static MPK_DEVICE Integer entryOf(const List &list, U32 index) {
    if (list.entryBytes == sizeof(int))
      return int(ptx::loadWord(list.address + index * sizeof(int)));
    Words<2> words = ptx::loadPair(list.address + index * sizeof(Integer));
    return Integer(U64(words.word[1]) << 32 | words.word[0]);
  }

  MPK_DEVICE Integer entryOr(Integer otherwise, const List &list, bool isWanted) const {
    return isWanted && list.address != 0 ? entryOf(list, own) : otherwise;
  }

  MPK_DEVICE Sequence loadSequence() const {
    bool isSequence = own < caller.sequences;
    return {entryOr(0, caller.queryStarts, own <= caller.sequences),
            entryOr(0, caller.lengths, isSequence),
            entryOr(Integer(own) * caller.tableStride, caller.tableStarts, isSequence)};
  }

  static MPK_DEVICE bool isBelow(Integer value, U32 limit) { return U64(value) < limit; }
  MPK_DEVICE U32 pageAt(U32 group, U32 entry) const {
    return ptx::loadWord(launch.cacheGroups[group].blockTable + U64(entry) * sizeof(U32));
  }

  // These return whether they found something wrong.

  MPK_DEVICE bool checkSampling(bool &samples) const {
    if (launch.results.samplings == 0 || own >= caller.outputs)
      return false;
    Sampling given = loadSampling(launch.results, own);
    samples = given.temperature != 0;
    bool isSound = given.temperature >= 0 && isFinite(ptx::asBits(given.temperature)) &&
                   given.topP >= 0 && given.topP <= 1 && given.topK >= 0;
    return !isSound && refuse(launch, RefusalCode::Sampling, own, 0);
  }

  MPK_DEVICE bool checkQueryStart() const {
    if (own > caller.sequences)
      return false;
    Integer start = seen.sequence[own].start;
    return (!isBelow(start, caller.rows + 1) ||
            (own != 0 && start < seen.sequence[own - 1].start)) &&
           refuse(launch, RefusalCode::QueryStart, own, start);
  }

  MPK_DEVICE bool refusePage(U32 group, U32 sequence, U32 page) const {
    return refuse(launch, RefusalCode::Page, group * kMaxSequences + sequence, int(page));
  }

  /// Every page that the step reads must be in the cache, and `checkSlots` must find that no slot
  /// which it writes is another position's. The workers share out the pages.
  template <typename CheckSlots>
  MPK_DEVICE bool checkBlockTables(CheckSlots checkSlots) const {
    bool isWrong = false;
    U32 tables = step.segmentCount * launch.cacheGroupCount;
    U32 items = tables * (seen.longest / launch.pageSize / kWarpSize + 1);
#pragma unroll 1
    for (U32 item = context.warp() * launch.rankCount + context.worker.rank;
         item < items && !isWrong; item += launch.rankCount * kWarps)
      isWrong = checkEntry(item % tables / step.segmentCount, item % step.segmentCount,
                           item / tables * kWarpSize + context.lane(), checkSlots);
    return isWrong;
  }

  /// Returns whether no worker found anything wrong.
  MPK_DEVICE bool allAgree(bool isWrong) const {
    if (own == 0) {
      U64 refused = MPK_CONTROL(launch, refusedRound);
      if (isWrong)
        ptx::storeRelaxedGpu(refused, context.comingRound());
      U32 round = context.gather(isWrong);
      isWrong = round == 0 || ptx::loadRelaxedGpu(refused) == round;
    }
    return !context.meet(isWrong);
  }

  const StepContext &context;
  const LaunchParams &launch;
  const CallerStep &caller;
  Step &step;
  /// The row, the sequence and the output that this thread looks after.
  U32 own;

private:
  /// A page that lies before the group's window is not read.
  template <typename CheckSlots>
  MPK_DEVICE bool checkEntry(U32 group, U32 segmentIndex, U32 entry, CheckSlots checkSlots) const {
    const Segment &segment = step.segment[segmentIndex];
    U32 sequence = seen.sequenceOfSegment[segmentIndex];
    U32 first = entry * launch.pageSize;
    U32 end = segment.firstPosition + segment.rowCount;
    U32 window = launch.cacheGroups[group].window;
    if (first >= end ||
        (window != 0 && first + launch.pageSize - 1 + window <= segment.firstPosition))
      return false;
    U32 page = pageAt(group, segment.pages + entry);
    if (page >= launch.cacheGroups[group].pages)
      return refusePage(group, sequence, page);
    return checkSlots(UsedPage{group, sequence, page, {first, end}});
  }

  Sequences &seen;
};

} // namespace mpk::device

#endif
