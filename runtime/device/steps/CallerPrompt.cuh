#ifndef MPK_RUNTIME_DEVICE_STEPS_CALLERPROMPT_CUH
#define MPK_RUNTIME_DEVICE_STEPS_CALLERPROMPT_CUH

#include "runtime/device/TaskContext.cuh"
#include "runtime/device/steps/CallerLists.cuh"

namespace mpk::device {

/// Reads a prompt's step, sequence by sequence. The workers share out the checks of its rows.
class CallerPromptReader : CallerLists {
public:
  explicit MPK_DEVICE CallerPromptReader(const StepContext &context)
      : CallerLists(context), seen(context.scratch<Scratch>()) {}

  /// Returns false, in every worker, if the step is wrong. A barrier must follow.
  MPK_DEVICE bool read() const {
    Sequence sequence = loadSequence();
    bool samples = false;
    bool isWrong = checkSampling(samples);
    if (own <= caller.sequences) {
      seen.sequence[own] = sequence;
      seen.real[own] = {0, 0};
      if (own == 0)
        seen.longest = 0;
    }
    samples = context.meet(samples);
    if (context.meet(isWrong | checkQueryStart()))
      return false;

    findRealRows();
    context.meet();
    if (own == 0) {
      step.samples = samples;
      step.isPrompt = 1;
    }
    if (context.meet((own < caller.sequences && addSequence()) |
                     (own < caller.outputs && addOutput())))
      return false;
    return step.rowCount == 0 ||
           allAgree(context.meet(checkRows() || checkBlockTables([&](const UsedPage &used) {
                                   return checkSlots(used);
                                 })));
  }

private:
  /// A sequence's rows from its first that is not padding to its last.
  struct RealRows {
    /// Negated, so that both ends are found by raising them.
    U32 notBegin;
    U32 end;

    MPK_DEVICE U32 begin() const { return smaller(~notBegin, end); }
    MPK_DEVICE U32 count() const { return end - begin(); }
  };

  struct Scratch : Sequences {
    RealRows real[kMaxSequences + 1];
  };

  MPK_DEVICE bool isPadding(U32 row) const {
    return caller.slots.address != 0 && entryOf(caller.slots, row) == -1;
  }

  /// A warp takes a sequence.
  MPK_DEVICE void findRealRows() const {
#pragma unroll 1
    for (U32 index = context.warp(); index < caller.sequences; index += kWarps) {
      U32 begin = U32(seen.sequence[index].start);
      U32 end = U32(seen.sequence[index + 1].start);
      // Padding is rare, so the search from either end is short.
      U32 first = begin + context.lane();
      while (first < end && isPadding(first))
        first += kWarpSize;
      int last = int(end - 1 - context.lane());
      while (last >= int(begin) && isPadding(last))
        last -= int(kWarpSize);
      if (first < end)
        ptx::raiseSharedRelaxedBlock(&seen.real[index].notBegin, ~first);
      if (last >= int(begin))
        ptx::raiseSharedRelaxedBlock(&seen.real[index].end, last + 1);
      ptx::syncWarp();
    }
  }

  // These return whether they found something wrong.

  MPK_DEVICE bool addSequence() const {
    U32 firstRow = 0;
    U32 index = 0;
#pragma unroll 1
    for (U32 earlier = 0; earlier < own; ++earlier) {
      firstRow += seen.real[earlier].count();
      index += seen.real[earlier].count() != 0;
    }
    U32 begin = seen.real[own].begin();
    U32 rows = seen.real[own].count();
    if (own + 1 == caller.sequences) {
      step.rowCount = firstRow + rows;
      step.segmentCount = index + (rows != 0);
      step.outputCount = caller.outputs;
      step.lastPosition = kEveryTask;
    }
    if (rows == 0)
      return false;

    auto [start, length, pages] = seen.sequence[own];
    Integer first = caller.positions.address != 0 ? entryOf(caller.positions, begin)
                                                  : length - (seen.sequence[own + 1].start - begin);
    Integer limit = length < caller.positionLimit ? length : caller.positionLimit;
    if (first < 0 || first >= limit)
      return refuse(launch, RefusalCode::Position, begin, first);
    if (first + rows > limit) {
      U32 past = begin + U32(limit - first);
      Integer stated = caller.positions.address != 0 ? entryOf(caller.positions, past) : limit;
      return refuse(launch, stated < limit ? RefusalCode::PositionOrder : RefusalCode::Position,
                    past, stated);
    }
    U32 last = U32(first) + rows - 1;
    U32 entry = last / launch.pageSize;
    if (entry >= caller.tableWidth || pages < 0 || !isBelow(pages + entry, caller.tableEntries))
      return refuse(launch, RefusalCode::TableTooShort, own, last);
    step.segment[index] = {firstRow, rows, U32(first), U32(pages)};
    step.token[index] = begin;
    step.reach[index] = caller.positionLimit;
    seen.sequenceOfSegment[index] = own;
    ptx::raiseSharedRelaxedBlock(&seen.longest, last);
    return false;
  }

  /// A padding row stands for the last real one before it.
  MPK_DEVICE bool addOutput() const {
    bool isChosen = caller.outputRows.address != 0;
    Integer row = isChosen ? entryOf(caller.outputRows, own) : seen.sequence[own + 1].start - 1;
    if (isChosen && !isBelow(row, caller.rows))
      return refuse(launch, RefusalCode::OutputRow, own, row);
    U32 real = 0;
#pragma unroll 1
    for (U32 index = 0; index < caller.sequences; ++index) {
      U32 begin = seen.real[index].begin();
      real += smaller(larger(U32(row + 1), begin) - begin, seen.real[index].count());
    }
    step.outputRow[own] = larger(real, 1) - 1;
    return false;
  }

  MPK_DEVICE bool checkRows() const {
#pragma unroll 1
    for (U32 row = context.worker.rank * kThreads + own; row < step.rowCount;
         row += launch.rankCount * kThreads)
      if (checkRow(row))
        return true;
    return false;
  }

  MPK_DEVICE bool checkRow(U32 row) const {
    const Segment &segment = segmentOf(step, row);
    U32 given = step.token[&segment - step.segment] + row - segment.firstRow;
    U32 position = segment.firstPosition + row - segment.firstRow;
    if (caller.tokens.address != 0)
      if (Integer token = entryOf(caller.tokens, given); !isBelow(token, caller.tokenLimit))
        return refuse(launch, RefusalCode::Token, given, token);
    if (caller.slots.address != 0) {
      // A page that is not in the cache is for the check of the tables to name.
      U32 page = pageAt(0, segment.pages + position / launch.pageSize);
      if (Integer slot = entryOf(caller.slots, given);
          page < launch.cacheGroups[0].pages &&
          slot != Integer(page) * launch.pageSize + position % launch.pageSize)
        return refuse(launch, RefusalCode::Slot, given, slot);
    }
    if (caller.positions.address != 0)
      if (Integer stated = entryOf(caller.positions, given); stated != position)
        return refuse(launch, RefusalCode::PositionOrder, given, stated);
    return false;
  }

  /// Compares a page with each that the step writes.
  MPK_DEVICE bool checkSlots(const UsedPage &used) const {
#pragma unroll 1
    for (U32 index = 0; index < step.segmentCount; ++index) {
      const Segment &writer = step.segment[index];
      bool isSame = seen.sequenceOfSegment[index] == used.sequence;
#pragma unroll 1
      for (U32 entry = writer.firstPosition / launch.pageSize;
           entry * launch.pageSize < writer.firstPosition + writer.rowCount; ++entry) {
        U32 start = entry * launch.pageSize;
        U32 written = larger(start, writer.firstPosition);
        if (pageAt(used.group, writer.pages + entry) == used.page &&
            used.positions.begin + (written - start) < used.positions.end &&
            !(isSame && start == used.positions.begin))
          return refuse(launch, RefusalCode::SharedSlot,
                        step.token[index] + written - writer.firstPosition, used.sequence);
      }
    }
    return false;
  }

  Scratch &seen;
};

} // namespace mpk::device

#endif
