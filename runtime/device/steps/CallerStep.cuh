#ifndef MPK_RUNTIME_DEVICE_STEPS_CALLERSTEP_CUH
#define MPK_RUNTIME_DEVICE_STEPS_CALLERSTEP_CUH

#include "runtime/device/steps/CallerLists.cuh"

namespace mpk::device {

/// Reads a decode step, in which a thread can look after each row.
class CallerStepReader : CallerLists {
public:
  explicit MPK_DEVICE CallerStepReader(const StepContext &context)
      : CallerLists(context), seen(context.scratch<Scratch>()) {}

  /// Returns false, in every worker, if the step is wrong. A barrier must follow.
  MPK_DEVICE bool read() const {
    // All of these loads share one round trip.
    bool isRow = own < caller.rows;
    Sequence sequence = loadSequence();
    Row row{entryOr(own, caller.tokens, isRow), entryOr(0, caller.positions, isRow),
            entryOr(0, caller.slots, isRow)};
    Integer outputRow = entryOr(0, caller.outputRows, own < caller.outputs);
    bool samples = false;
    bool isWrong = checkSampling(samples);

    if (own <= caller.sequences)
      seen.sequence[own] = sequence;
    samples = context.meet(samples);
    isWrong |= checkQueryStart();
    if (isRow)
      isWrong |= placeRow(row);
    if (context.meet(isWrong))
      return false;

    if (own == 0) {
      step.samples = samples;
      step.isPrompt = 0;
    }
    if (context.meet((own < caller.outputs && addOutput(outputRow)) | (isRow && addRow(row))))
      return false;
    return step.rowCount == 0 || allAgree(context.meet(checkBlockTables(
                                     [&](const UsedPage &used) { return checkSlots(used); })));
  }

private:
  static constexpr U32 kPadding = ~0U;

  struct Row {
    Integer token;
    Integer position;
    Integer slot;
  };

  struct Scratch : Sequences {
    struct {
      U32 sequence;
      U32 position;
      U32 page[kMaxCacheGroups];
    } row[kMaxRows];
  };

  // These return whether they found something wrong.

  MPK_DEVICE bool placeRow(Row row) const {
    U32 index = kPadding;
#pragma unroll 1
    for (U32 i = 0; i < caller.sequences; ++i)
      if (seen.sequence[i].start <= own && own < seen.sequence[i + 1].start && row.slot != -1)
        index = i;
    seen.row[own] = {index, 0, {}};
    if (index == kPadding)
      return false;

    auto [start, length, pages] = seen.sequence[index];
    if (caller.positions.address == 0)
      row.position = length - (seen.sequence[index + 1].start - own);
    if (!isBelow(row.position, caller.positionLimit) || row.position >= length)
      return refuse(launch, RefusalCode::Position, own, row.position);
    if (caller.tokens.address != 0 && !isBelow(row.token, caller.tokenLimit))
      return refuse(launch, RefusalCode::Token, own, row.token);
    U32 position = U32(row.position);
    U32 entry = position / launch.pageSize;
    if (entry >= caller.tableWidth || pages < 0 || !isBelow(pages + entry, caller.tableEntries))
      return refuse(launch, RefusalCode::TableTooShort, index, position);
    seen.row[own].position = position;
    U32 *page = seen.row[own].page;
#pragma unroll 1
    for (U32 group = 0; group < launch.cacheGroupCount; ++group) {
      page[group] = pageAt(group, U32(pages) + entry);
      if (page[group] >= launch.cacheGroups[group].pages)
        return refusePage(group, index, page[group]);
    }
    return caller.slots.address != 0 &&
           row.slot != Integer(page[0]) * launch.pageSize + position % launch.pageSize &&
           refuse(launch, RefusalCode::Slot, own, row.slot);
  }

  MPK_DEVICE bool addRow(const Row &row) const {
    U32 sequence = seen.row[own].sequence;
    Segment segment{0, 0, 0, 0};
    U32 segmentIndex = 0;
    U32 index = 0;
    U32 rows = 0;
    U32 segments = 0;
    U32 longest = 0;
#pragma unroll 1
    for (U32 other = 0, previous = kPadding; other < caller.rows; ++other) {
      U32 itsSequence = seen.row[other].sequence;
      U32 position = seen.row[other].position;
      if (itsSequence == kPadding)
        continue;
      if (itsSequence == sequence && segment.rowCount++ == 0) {
        segment = {rows, 1, position, U32(seen.sequence[sequence].pages)};
        segmentIndex = segments;
      }
      index += other < own;
      rows += 1;
      segments += itsSequence != previous;
      longest = larger(longest, position);
      previous = itsSequence;
    }
    if (own == 0) {
      step.rowCount = rows;
      step.segmentCount = segments;
      step.outputCount = caller.outputs;
      step.lastPosition = segments > 1 ? kEveryTask : longest;
      seen.longest = longest;
    }
    if (sequence == kPadding)
      return false;
    step.token[index] = U32(row.token);
    if (index == segment.firstRow) {
      step.segment[segmentIndex] = segment;
      step.reach[segmentIndex] = caller.positionLimit;
      seen.sequenceOfSegment[segmentIndex] = sequence;
    }
    U32 position = seen.row[own].position;
    return position != segment.firstPosition + index - segment.firstRow &&
           refuse(launch, RefusalCode::PositionOrder, own, position);
  }

  /// A padding row stands for the last real one before it.
  MPK_DEVICE bool addOutput(Integer row) const {
    if (caller.outputRows.address == 0)
      row = seen.sequence[own + 1].start - 1;
    else if (!isBelow(row, caller.rows))
      return refuse(launch, RefusalCode::OutputRow, own, row);
    U32 real = 0;
#pragma unroll 1
    for (int other = 0; other <= int(row); ++other)
      real += seen.row[other].sequence != kPadding;
    step.outputRow[own] = larger(real, 1) - 1;
    return false;
  }

  MPK_DEVICE bool checkSlots(const UsedPage &used) const {
#pragma unroll 1
    for (U32 index = 0; index < caller.rows; ++index) {
      const auto &row = seen.row[index];
      if (row.page[used.group] != used.page || row.sequence == kPadding)
        continue;
      U32 position = used.positions.begin + row.position % launch.pageSize;
      if (position < used.positions.end &&
          (row.sequence != used.sequence || row.position != position))
        return refuse(launch, RefusalCode::SharedSlot, index, used.sequence);
    }
    return false;
  }

  Scratch &seen;
};

/// For the closing worker, once the tokens are drawn.
MPK_DEVICE void answerCaller(const StepContext &context) {
  const LaunchParams &launch = context.launch;
  const List &tokens = launch.caller.chosenTokens;
  U32 output = context.thread;
  // Rounds come again after many launches.
  if (output == 0)
    ptx::storeRelaxedGpu(MPK_CONTROL(launch, refusedRound), 0);
  if (output < launch.caller.outputs && launch.results.chosen != 0) {
    Words<2> choice = ptx::loadPair(launch.results.chosen + output * sizeof(Words<2>));
    if (tokens.address != 0 && tokens.entryBytes == sizeof(U32))
      ptx::storeWord(tokens.address + output * sizeof(U32), choice.word[0]);
    else if (tokens.address != 0)
      ptx::storePair(tokens.address + output * sizeof(U64), choice.word[0], 0);
    if (!isFinite(choice.word[1]))
      refuse(launch, RefusalCode::NotFinite, output, 0);
  }
  ptx::syncWarp();
}

} // namespace mpk::device

#endif
