#ifndef MPK_RUNTIME_DEVICE_STEPS_BATCHER_CUH
#define MPK_RUNTIME_DEVICE_STEPS_BATCHER_CUH

#include "runtime/device/steps/Requests.h"
#include "runtime/device/steps/StepContext.cuh"

namespace mpk::device {

/// The part of the engine that is on a token's path, run by the closing worker between steps. It
/// hands the last step's tokens to the host, tests for stops, and lays out the next step's rows.
class Batcher {
public:
  explicit MPK_DEVICE Batcher(const StepContext &context)
      : context(context), launch(context.launch), serving(launch.serving),
        scratch(context.scratch<Scratch>()), state(scratch.state) {}

  MPK_DEVICE void run() const {
    if (copiesState())
      ownQuad() = ptx::loadQuad(serving.state + 16 * context.thread);
    context.meet();

    if (context.meet(afresh().commit()))
      afresh().settle();
#pragma unroll 1
    for (;;) {
      if (scratch.hasChanges)
        afresh().takeChanges();
      if (afresh().layOut())
        break;
      if (!afresh().awaitHost()) {
        afresh().leave();
        break;
      }
    }

    context.meet();
    afresh().storeState();
    context.meet();
  }

private:
  /// The threads that look after one slot. The first of them is its *clerk*.
  static constexpr U32 kHelpers = kThreads / kMaxSequences;
  /// The words that each of them reads from the host in one trip across the bus.
  static constexpr U32 kWordsPerTrip = kMaxRows / kHelpers;
  static_assert(sizeof(BatcherState) <= 16 * kThreads, "one copy for each thread");

  struct Scratch {
    BatcherState state;
    bool hasChanges;
    bool mustLeave;
  };

  /// Else ptxas runs out of predicates, and packs them in a register that every task then lacks.
  MPK_DEVICE Batcher afresh() const {
    return Batcher({launch, context.worker, context.shared, ptx::threadIndex()});
  }

  MPK_DEVICE bool copiesState() const {
    return 16 * context.thread <
           sizeof(BatcherState) - (kMaxSequences - serving.slots) * sizeof(RequestSlot);
  }
  MPK_DEVICE Words<4> &ownQuad() const {
    return reinterpret_cast<Words<4> *>(&state)[context.thread];
  }
  MPK_DEVICE void storeState() const {
    if (copiesState()) {
      Words<4> quad = ownQuad();
      ptx::storePair(serving.state + 16 * context.thread, quad.word[0], quad.word[1]);
      ptx::storePair(serving.state + 16 * context.thread + 8, quad.word[2], quad.word[3]);
    }
  }

  MPK_DEVICE U32 ownIndex() const { return context.thread / kHelpers; }
  MPK_DEVICE U32 helper() const { return context.thread % kHelpers; }
  MPK_DEVICE bool readsBoard() const { return context.thread == kThreads - 1; }
  MPK_DEVICE RequestSlot &ownSlot() const { return state.slots[ownIndex()]; }
  MPK_DEVICE bool isTaken(U32 index) const {
    return index < serving.slots && state.slots[index].status != SlotStatus::Unused;
  }

  MPK_DEVICE U64 mailbox() const {
    return serving.board + sizeof(Board) + ownIndex() * sizeof(Mailbox);
  }
  MPK_DEVICE U64 tokenWord(U32 position) const {
    return MPK_MEMBER_ADDRESS(mailbox(), Mailbox, tokens[position % kTokenRingLength]);
  }
  MPK_DEVICE U32 firstEntry() const { return ownIndex() * serving.tableEntries; }
  MPK_DEVICE bool isSliceOver(U64 now) const {
    return now - context.worker.startTime > serving.sliceNanoseconds;
  }

  /// All of a decode step's reads of host memory are here, and cross the bus side by side. Returns
  /// whether this thread's slot needs settle().
  MPK_DEVICE bool commit() const {
    if (readsBoard()) {
      scratch.hasChanges = findChanges();
      // Every launch runs at least one step, if there is one.
      scratch.mustLeave = context.worker.step.rowCount != 0 && isSliceOver(ptx::nanoseconds());
    }
    if (helper() != 0 || !isTaken(ownIndex()))
      return false;
    RequestSlot &slot = ownSlot();
    const Request &request = slot.request;
    if (isInPrompt(slot))
      ptx::storeRelaxedSystem(MPK_MEMBER_ADDRESS(mailbox(), Mailbox, position), slot.position);
    if (slot.output == kNoOutput)
      return false;

    Words<2> choice = ptx::loadPair(launch.results.chosen + slot.output * sizeof(Words<2>));
    if (!isFinite(choice.word[1])) {
      slot.status = SlotStatus::LogitsNotFinite;
      return true;
    }
    slot.token = choice.word[0];
    if (request.keptLogits == 0)
      ptx::storeRelaxedSystem(tokenWord(slot.position), slot.token + 1);
    if (request.hasStopTokens != 0 && isStopToken(slot.token))
      slot.status = SlotStatus::Stopped;
    else if (slot.position == request.positions)
      slot.status = SlotStatus::Length;
    return slot.status != SlotStatus::Running || request.keptLogits != 0;
  }

  MPK_DEVICE bool findChanges() const {
    U32 changes = ptx::loadAcquireSystem(MPK_MEMBER_ADDRESS(serving.board, Board, changes));
    bool isNew = changes != state.changes;
    state.changes = changes;
    return isNew;
  }

  MPK_DEVICE bool isStopToken(U32 token) const {
    U32 word = ownIndex() * divideUp(launch.results.vocabulary, 32) + token / 32;
    return (ptx::loadRelaxedSystem(state.stopBits + word * sizeof(U32)) >> token % 32 & 1) != 0;
  }

  /// Keeps logits, which takes the whole block, and gives up the slots of requests that have ended.
  MPK_DEVICE void settle() const {
    U32 endings = 0;
#pragma unroll 1
    for (U32 index = 0; index < serving.slots; ++index) {
      const RequestSlot &slot = state.slots[index];
      if (!isTaken(index))
        continue;
      if (slot.output != kNoOutput && slot.request.keptLogits != 0)
        keepLogits(slot);
      endings += slot.status != SlotStatus::Running;
    }
    context.meet();
    if (context.thread == 0)
      state.endings += endings;
    RequestSlot &slot = ownSlot();
    if (helper() == 0 && isTaken(ownIndex())) {
      // The host may read a token's logits as soon as it has the token.
      if (slot.output != kNoOutput && slot.request.keptLogits != 0 &&
          slot.status != SlotStatus::LogitsNotFinite)
        ptx::storeReleaseSystem(tokenWord(slot.position), slot.token + 1);
      if (slot.status != SlotStatus::Running)
        vacate(slot.status);
    }
    context.meet();
  }

  MPK_DEVICE void keepLogits(const RequestSlot &slot) const {
    const Results &results = launch.results;
    U64 from = results.rows + U64(slot.output) * results.rowStride;
    U64 to = slot.request.keptLogits +
             U64(slot.position - slot.request.promptLength) * results.vocabulary * sizeof(float);
#pragma unroll 4
    for (U32 i = context.thread; i < results.vocabulary; i += kThreads)
      ptx::storeWord(to + i * sizeof(float), ptx::loadWord(from + i * sizeof(float)));
  }

  MPK_DEVICE void vacate(SlotStatus reason) const {
    ptx::storeReleaseSystem(MPK_MEMBER_ADDRESS(mailbox(), Mailbox, status), U32(reason));
    ownSlot().status = SlotStatus::Unused;
  }

  /// Takes new requests, pages and recalls from the host.
  MPK_DEVICE void takeChanges() const {
    if (readsBoard()) {
      U32 dueEndings = ptx::loadRelaxedSystem(MPK_MEMBER_ADDRESS(serving.board, Board, dueEndings));
      U32 leaves = ptx::loadRelaxedSystem(MPK_MEMBER_ADDRESS(serving.board, Board, isDismissed));
      state.dueEndings = dueEndings;
      scratch.mustLeave |= leaves != 0;
    }
    U32 oldLimit = isTaken(ownIndex()) ? ownSlot().limit : 0;
    ptx::syncWarp();
    if (helper() == 0 && ownIndex() < serving.slots)
      readMailbox();
    context.meet();
    if (isTaken(ownIndex()))
      copyPages(divideUp(oldLimit, launch.pageSize), divideUp(ownSlot().limit, launch.pageSize));
  }

  MPK_DEVICE void readMailbox() const {
    RequestSlot &slot = ownSlot();
    if (slot.status == SlotStatus::Unused) {
      U32 status = ptx::loadAcquireSystem(MPK_MEMBER_ADDRESS(mailbox(), Mailbox, status));
      if (SlotStatus(status) != SlotStatus::Running)
        return;
      readRequest();
    }
    U32 isRecalled = ptx::loadRelaxedSystem(MPK_MEMBER_ADDRESS(mailbox(), Mailbox, isRecalled));
    slot.limit = ptx::loadAcquireSystem(MPK_MEMBER_ADDRESS(mailbox(), Mailbox, limit));
    if (isRecalled != 0)
      vacate(SlotStatus::Recalled);
  }

  MPK_DEVICE void readRequest() const {
    constexpr U32 kWords = sizeof(Request) / sizeof(U32);
    U32 words[kWords];
#pragma unroll
    for (U32 i = 0; i < kWords; ++i)
      words[i] =
          ptx::loadRelaxedSystem(MPK_MEMBER_ADDRESS(mailbox(), Mailbox, request) + i * sizeof(U32));
    RequestSlot &slot = ownSlot();
    slot.position = ptx::loadRelaxedSystem(MPK_MEMBER_ADDRESS(mailbox(), Mailbox, position));
    slot.status = SlotStatus::Running;
#pragma unroll
    for (U32 i = 0; i < kWords; ++i)
      reinterpret_cast<U32 *>(&slot.request)[i] = words[i];
  }

  /// Copies the entries from `begin` to `end` of this slot's block tables to every GPU.
  MPK_DEVICE void copyPages(U32 begin, U32 end) const {
#pragma unroll 1
    for (U32 group = 0; group < launch.cacheGroupCount; ++group) {
      U64 table =
          launch.cacheGroups[group].blockTable - state.tables[0] + U64(firstEntry()) * sizeof(U32);
#pragma unroll 1
      for (U32 first = begin + helper(); first < end; first += kWordsPerTrip * kHelpers) {
        U32 pages[kWordsPerTrip];
#pragma unroll
        for (U32 i = 0; i < kWordsPerTrip; ++i)
          pages[i] = ptx::loadRelaxedSystem(state.hostTables + table +
                                            smaller(first + i * kHelpers, end - 1) * sizeof(U32));
#pragma unroll 1
        for (U32 gpu = 0; gpu < kGpus; ++gpu)
#pragma unroll
          for (U32 i = 0; i < kWordsPerTrip; ++i)
            if (U32 entry = first + i * kHelpers; entry < end)
              ptx::storeWord(state.tables[gpu] + table + entry * sizeof(U32), pages[i]);
      }
    }
  }

  /// Returns true once the host has changed something, and false if the kernel is to leave.
  MPK_DEVICE bool awaitHost() const {
    bool hasChanges = false;
    if (readsBoard() && !scratch.mustLeave && state.endings != state.dueEndings) {
      U64 start = ptx::nanoseconds();
#pragma unroll 1
      for (U64 now = start;
           !hasChanges && now - start <= state.patienceNanoseconds && !isSliceOver(now);
           now = ptx::nanoseconds())
        hasChanges = findChanges();
      scratch.hasChanges = hasChanges;
    }
    return context.meet(hasChanges);
  }

  MPK_DEVICE void leave() const {
    if (context.thread != 0)
      return;
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, rowCount), 0);
    ptx::storeRelaxedSystem(MPK_MEMBER_ADDRESS(serving.board, Board, isKernelRunning), 0);
  }

  static MPK_DEVICE bool isInPrompt(const RequestSlot &slot) {
    return slot.position < slot.request.promptLength;
  }
  static MPK_DEVICE bool takesPromptPlan(const RequestSlot &slot) {
    return slot.position < slot.request.promptPlanEnd;
  }
  /// Whether it has pages for its next position.
  static MPK_DEVICE bool canRun(const RequestSlot &slot) {
    return slot.status != SlotStatus::Unused && slot.position != slot.limit;
  }
  /// Those that it could run in steps of the same plan, with no new token.
  static MPK_DEVICE U32 knownRows(const RequestSlot &slot) {
    if (takesPromptPlan(slot))
      return slot.request.promptPlanEnd - slot.position;
    return isInPrompt(slot) ? slot.request.promptLength - slot.position : 1;
  }
  MPK_DEVICE U32 wantedRows(const RequestSlot &slot) const {
    return smaller(smaller(knownRows(slot), serving.chunkRows), slot.limit - slot.position);
  }
  static MPK_DEVICE bool hasOutputAfter(const RequestSlot &slot, U32 rows) {
    return slot.position + rows >= slot.request.promptLength;
  }
  static MPK_DEVICE bool isOlder(const RequestSlot &a, const RequestSlot &b) {
    return int(a.request.arrival - b.request.arrival) < 0;
  }
  /// The fewest rows go first, so that no stream and no short prompt waits for a long one.
  static MPK_DEVICE bool precedes(const RequestSlot &a, const RequestSlot &b, bool byAge) {
    return byAge || knownRows(a) == knownRows(b) ? isOlder(a, b) : knownRows(a) < knownRows(b);
  }

  /// A slot's place in the next step.
  struct Place {
    U32 segment;
    U32 firstRow;
    U32 output;
    U32 rows;
    bool isLast;
    bool isOldest;
  };

  MPK_DEVICE Place placeOf(const RequestSlot &slot, bool isPrompt) const {
    bool byAge = isPrompt && state.favoursOldest;
    Place place{0, 0, 0, 0, true, true};
#pragma unroll 1
    for (U32 index = 0; index < serving.slots; ++index) {
      const RequestSlot &other = state.slots[index];
      if (!canRun(other) || takesPromptPlan(other) != isPrompt)
        continue;
      place.isOldest &= !isOlder(other, slot);
      place.isLast &= !precedes(slot, other, byAge);
      if (precedes(other, slot, byAge)) {
        place.segment += 1;
        place.firstRow += wantedRows(other);
        place.output += hasOutputAfter(other, wantedRows(other));
      }
    }
    U32 room = isPrompt ? serving.chunkRows : serving.maxRows;
    // Each segment may have an output.
    if (place.segment < serving.maxRows)
      place.rows = smaller(wantedRows(slot), room - smaller(place.firstRow, room));
    place.isLast |= place.firstRow + place.rows == room || place.segment + 1 == serving.maxRows;
    return place;
  }

  /// Writes the next step, or returns false if there are no rows for one. While both prompts and
  /// decode have rows, their steps alternate.
  MPK_DEVICE bool layOut() const {
    RequestSlot &slot = ownSlot();
    bool hasSlot = isTaken(ownIndex());
    bool runs = hasSlot && canRun(slot) && !scratch.mustLeave;
    bool isPrompt = context.meet(runs && takesPromptPlan(slot)) &&
                    !context.meet(runs && !takesPromptPlan(slot) && state.wasPrompt);
    Place place = runs && takesPromptPlan(slot) == isPrompt ? placeOf(slot, isPrompt) : Place{};
    bool hasOutput = place.rows != 0 && hasOutputAfter(slot, place.rows);
    if (place.rows != 0)
      writeTokens(slot, place, isPrompt);
    bool samples = context.meet(hasOutput && slot.request.sampling.temperature != 0);
    bool hasRows = context.meet(place.rows != 0);
    if (hasSlot && helper() == 0) {
      slot.output = hasOutput ? place.output : kNoOutput;
      if (isPrompt && place.isOldest)
        state.favoursOldest = 2 * place.rows < wantedRows(slot);
      if (place.rows != 0)
        writeSegment(slot, place, samples, isPrompt);
    }
    return hasRows;
  }

  /// A prompt's go to each GPU's own list.
  MPK_DEVICE void writeTokens(const RequestSlot &slot, const Place &place, bool isPrompt) const {
    U64 inStep =
        MPK_MEMBER_ADDRESS(launch.step, Step, token[isPrompt ? place.segment : place.firstRow]);
    if (helper() == 0 && (isPrompt || !isInPrompt(slot)))
      ptx::storeWord(inStep, isPrompt ? place.firstRow : slot.token);
    if (!isInPrompt(slot))
      return;
#pragma unroll 1
    for (U32 first = helper(); first < place.rows; first += kWordsPerTrip * kHelpers) {
      U32 tokens[kWordsPerTrip];
#pragma unroll
      for (U32 i = 0; i < kWordsPerTrip; ++i)
        tokens[i] = ptx::loadRelaxedSystem(
            tokenWord(slot.position + smaller(first + i * kHelpers, place.rows - 1)));
#pragma unroll 1
      for (U32 gpu = 0; gpu < (isPrompt ? kGpus : 1); ++gpu) {
        U64 list = isPrompt ? state.tables[gpu] + (launch.promptTokens.address - state.tables[0]) +
                                  place.firstRow * sizeof(U32)
                            : inStep;
#pragma unroll
        for (U32 i = 0; i < kWordsPerTrip; ++i)
          if (U32 row = first + i * kHelpers; row < place.rows)
            ptx::storeWord(list + row * sizeof(U32), tokens[i] - 1);
      }
    }
  }

  /// The last segment's clerk also writes the step's counts.
  MPK_DEVICE void writeSegment(RequestSlot &slot, const Place &place, bool samples,
                               bool isPrompt) const {
    U64 segment = MPK_MEMBER_ADDRESS(launch.step, Step, segment[place.segment]);
    ptx::storePair(segment, place.firstRow, place.rows);
    ptx::storePair(segment + 8, slot.position, firstEntry());
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, reach[place.segment]),
                   slot.request.promptLength);
    slot.position += place.rows;

    U32 endRow = place.firstRow + place.rows;
    bool hasOutput = slot.output != kNoOutput;
    if (hasOutput)
      ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, outputRow[place.output]), endRow - 1);
    if (hasOutput && samples)
      writeSampling(slot);
    if (place.isLast) {
      ptx::storePair(MPK_MEMBER_ADDRESS(launch.step, Step, rowCount), endRow, place.segment + 1);
      ptx::storePair(MPK_MEMBER_ADDRESS(launch.step, Step, outputCount), place.output + hasOutput,
                     place.segment != 0 ? kEveryTask : slot.position - 1);
      ptx::storePair(MPK_MEMBER_ADDRESS(launch.step, Step, samples), samples, isPrompt);
      state.wasPrompt = isPrompt;
    }
  }

  MPK_DEVICE void writeSampling(const RequestSlot &slot) const {
    const auto *words = reinterpret_cast<const U32 *>(&slot.request.sampling);
#pragma unroll
    for (U32 i = 0; i < sizeof(Sampling) / sizeof(U32); i += 2)
      ptx::storePair(launch.results.samplings + slot.output * sizeof(Sampling) + i * sizeof(U32),
                     words[i], words[i + 1]);
  }

  StepContext context;
  const LaunchParams &launch;
  const Serving &serving;
  Scratch &scratch;
  BatcherState &state;
};

} // namespace mpk::device

#endif
