#ifndef MPK_RUNTIME_DEVICE_STEPS_SCHEDULER_CUH
#define MPK_RUNTIME_DEVICE_STEPS_SCHEDULER_CUH

#include "runtime/device/steps/Requests.h"
#include "runtime/device/steps/StepContext.cuh"

namespace mpk::device {

/// Continuous batching, run by the closing worker between steps: it hands the last step's tokens to
/// the host, retires and admits requests, and writes the next step.
///
/// A request gets all its pages when it is admitted, so one that runs never waits for another.
class Scheduler {
public:
  explicit MPK_DEVICE Scheduler(const StepContext &context)
      : context(context), launch(context.launch), serving(launch.serving),
        scratch(context.scratch<Scratch>()), state(scratch.state) {}

  MPK_DEVICE void run() const {
    auto *quads = reinterpret_cast<Words<4> *>(&state);
    bool copies =
        16 * context.thread < sizeof(SchedulerState) - (kMaxRows - serving.seats) * sizeof(Seat);
    if (copies)
      quads[context.thread] = ptx::loadQuad(serving.state + 16 * context.thread);
    context.meet();

    if (context.meet(collect()))
      settle();
    admit();
    plan();

    context.meet();
    if (copies) {
      Words<4> quad = quads[context.thread];
      ptx::storePair(serving.state + 16 * context.thread, quad.word[0], quad.word[1]);
      ptx::storePair(serving.state + 16 * context.thread + 8, quad.word[2], quad.word[3]);
    }
    context.meet();
  }

private:
  /// The threads that look after one seat. The first of them is its *clerk*.
  static constexpr U32 kHelpers = kThreads / kMaxRows;
  static_assert(sizeof(SchedulerState) <= 16 * kThreads, "one copy for each thread");

  struct Scratch {
    SchedulerState state;
    Request incoming;
    U32 incomingPlace;
    bool hasWaiterLeft;
    bool isSliceOver;
  };

  MPK_DEVICE U32 ownIndex() const { return context.thread / kHelpers; }
  MPK_DEVICE U32 helper() const { return context.thread % kHelpers; }
  MPK_DEVICE bool isTaken(U32 index) const {
    return index < serving.seats && state.seats[index].address != 0;
  }

  /// Word `index` of the stop tokens, the prompt and the new tokens, in a row.
  static MPK_DEVICE U64 wordOf(const Seat &seat, U32 index) {
    return seat.address + sizeof(Request) + U64(index) * sizeof(U32);
  }
  MPK_DEVICE U32 pagesOf(const Request &request) const {
    // The last token is never fed back.
    return divideUp(request.promptLength + request.maxTokens - 1, launch.pageSize);
  }
  MPK_DEVICE U64 tableEntry(U32 seat, U32 index) const {
    return launch.blockTable + (U64(seat) * serving.pagesPerSeat + index) * sizeof(U32);
  }
  MPK_DEVICE U64 addressOf(U32 place) const { return serving.queue + U64(place) * sizeof(U32); }
  MPK_DEVICE U64 poolEntry(U32 index) const { return serving.pool + U64(index) * sizeof(U32); }

  /// All of a decode step's reads of host memory are here, and share one trip across the bus.
  /// Returns whether this thread's seat needs settle().
  MPK_DEVICE bool collect() const {
    if (context.thread == kThreads - 1)
      readQueue();
    Seat &seat = state.seats[ownIndex()];
    bool hasSeat = isTaken(ownIndex());
    bool hasOutput = hasSeat && seat.output != kNoOutput;
    U32 isCancelled = 0;
    if (hasSeat && helper() == 0)
      isCancelled = ptx::loadRelaxedSystem(MPK_MEMBER_ADDRESS(seat.address, Request, isCancelled));
    Words<2> choice = {};
    bool stops = false;
    if (hasOutput) {
      choice = ptx::loadPair(launch.results.chosen + seat.output * sizeof(Words<2>));
#pragma unroll 1
      for (U32 i = helper(); i < seat.request.stopCount; i += kHelpers)
        stops |= ptx::loadRelaxedSystem(wordOf(seat, i)) == choice.word[0];
    }
    ptx::syncWarp();
    stops = (ptx::ballot(stops) >> context.lane() & ((1 << kHelpers) - 1)) != 0;
    if (!hasSeat || helper() != 0)
      return false;

    Request &request = seat.request;
    if (isCancelled != 0)
      request.ending = Ending::Cancelled;
    if (hasOutput && !isFinite(choice.word[1])) {
      request.ending = Ending::LogitsNotFinite;
    } else if (hasOutput) {
      seat.token = choice.word[0];
      if (request.keptLogits == 0)
        ptx::storeRelaxedSystem(wordOf(seat, request.stopCount + seat.position), seat.token + 1);
      if (stops || seat.position + 1 == request.promptLength + request.maxTokens)
        request.ending = stops ? Ending::Stopped : Ending::Length;
    }
    return request.ending != Ending::None || (hasOutput && request.keptLogits != 0) ||
           outgrowsShortContext(seat);
  }

  /// Whether the token that it has just chosen is the first that needs longrope's long factors.
  MPK_DEVICE bool outgrowsShortContext(const Seat &seat) const {
    return seat.output != kNoOutput && seat.position == state.shortContext;
  }

  /// Makes the whole sequence the prompt, so that the next steps write its cache anew.
  MPK_DEVICE void startOver(Seat &seat) const {
    Request &request = seat.request;
    U32 chosen = seat.position + 1 - request.promptLength;
    request.promptLength += chosen;
    request.maxTokens -= chosen;
    if (request.keptLogits != 0)
      request.keptLogits += U64(chosen) * launch.results.vocabulary * sizeof(float);
    seat.position = 0;
  }

  MPK_DEVICE void readQueue() const {
    U32 submitted =
        ptx::loadRelaxedSystem(MPK_MEMBER_ADDRESS(serving.queue, RequestQueue, submitted));
    bool isWaiting = state.awaitedPages != 0;
    scratch.hasWaiterLeft =
        isWaiting && ptx::loadRelaxedSystem(MPK_MEMBER_ADDRESS(addressOf(state.waiterPlace),
                                                               Request, isCancelled)) != 0;
    if (submitted != state.announced)
      ptx::fenceAcquireReleaseSystem();
    state.announced = submitted;
    // Every launch runs at least one step.
    scratch.isSliceOver = context.worker.step.rowCount != 0 &&
                          ptx::nanoseconds() - context.worker.startTime > serving.sliceNanoseconds;
  }

  /// What takes the whole block: keeping logits, retiring, and starting over.
  MPK_DEVICE void settle() const {
    U32 freePages = state.freePages;
#pragma unroll 1
    for (U32 index = 0; index < serving.seats; ++index) {
      const Seat &seat = state.seats[index];
      if (!isTaken(index))
        continue;
      if (seat.output != kNoOutput && seat.request.keptLogits != 0)
        keepLogits(seat);
      if (seat.request.ending == Ending::None)
        continue;
      U32 pages = pagesOf(seat.request);
      freePages += pages;
#pragma unroll 1
      for (U32 i = context.thread; i < pages; i += kThreads)
        ptx::storeWord(poolEntry(freePages - 1 - i), ptx::loadWord(tableEntry(index, i)));
    }
    context.meet();
    if (context.thread == 0)
      setFreePages(freePages);
    context.meet();
    Seat &seat = state.seats[ownIndex()];
    if (helper() == 0 && isTaken(ownIndex())) {
      const Request &request = seat.request;
      // The host may read a token's logits as soon as it has the token.
      if (seat.output != kNoOutput && request.keptLogits != 0 &&
          request.ending != Ending::LogitsNotFinite)
        ptx::storeReleaseSystem(wordOf(seat, request.stopCount + seat.position), seat.token + 1);
      if (request.ending != Ending::None) {
        end(seat.address, request.ending);
        seat.address = 0;
      } else if (outgrowsShortContext(seat)) {
        startOver(seat);
      }
    }
    context.meet();
  }

  MPK_DEVICE void keepLogits(const Seat &seat) const {
    const Results &results = launch.results;
    U64 from = results.rows + U64(seat.output) * results.rowStride;
    U64 to = seat.request.keptLogits +
             U64(seat.position - seat.request.promptLength) * results.vocabulary * sizeof(float);
#pragma unroll 4
    for (U32 i = context.thread; i < results.vocabulary; i += kThreads)
      ptx::storeWord(to + i * sizeof(float), ptx::loadWord(from + i * sizeof(float)));
  }

  MPK_DEVICE void setFreePages(U32 count) const {
    state.freePages = count;
    ptx::storeRelaxedSystem(MPK_MEMBER_ADDRESS(serving.queue, RequestQueue, freePages), count);
  }

  static MPK_DEVICE void end(U64 request, Ending ending) {
    ptx::storeReleaseSystem(MPK_MEMBER_ADDRESS(request, Request, ending), U32(ending));
  }

  /// In order of arrival, so that a long request is not passed over for ever.
  MPK_DEVICE void admit() const {
    if (state.awaitedPages > state.freePages && !scratch.hasWaiterLeft)
      return;
#pragma unroll 1
    for (U32 index = 0; state.taken != state.announced;) {
#pragma unroll 1
      while (isTaken(index))
        ++index;
      if (index == serving.seats)
        return;
      readIncoming();
      const Request &request = scratch.incoming;
      U32 pages = request.isCancelled != 0 ? 0 : pagesOf(request);
      U32 freePages = state.freePages;
      if (context.thread == 0) {
        state.awaitedPages = pages > freePages ? pages : 0;
        state.waiterPlace = scratch.incomingPlace;
      }
      if (pages > freePages)
        return;
#pragma unroll 1
      for (U32 i = context.thread; i < pages; i += kThreads)
        givePage(index, i, ptx::loadWord(poolEntry(freePages - 1 - i)));
      context.meet();
      if (context.thread == 0) {
        if (pages == 0)
          end(addressOf(scratch.incomingPlace), Ending::Cancelled);
        else
          state.seats[index] = {request,     addressOf(scratch.incomingPlace),
                                state.taken, request.cachedTokens,
                                kNoOutput,   0};
        setFreePages(freePages - pages);
        ++state.taken;
      }
      context.meet();
    }
  }

  MPK_DEVICE void givePage(U32 seat, U32 index, U32 page) const {
    U64 entry = tableEntry(seat, index);
    ptx::storeWord(entry, page);
#pragma unroll
    for (U32 gpu = 1; gpu < kGpus; ++gpu)
      ptx::storeWord(serving.blockTables[gpu] + (entry - launch.blockTable), page);
  }

  MPK_DEVICE void readIncoming() const {
    if (context.thread < sizeof(Request) / sizeof(U32)) {
      U32 place = ptx::loadRelaxedSystem(
          MPK_MEMBER_ADDRESS(serving.queue, RequestQueue, places[state.taken % kQueueLength]));
      reinterpret_cast<U32 *>(&scratch.incoming)[context.thread] =
          ptx::loadRelaxedSystem(addressOf(place + context.thread));
      if (context.thread == 0)
        scratch.incomingPlace = place;
    }
    context.meet();
  }

  static MPK_DEVICE bool isInPrompt(const Seat &seat) {
    return seat.position < seat.request.promptLength;
  }
  MPK_DEVICE U32 wantedRows(const Seat &seat) const {
    return isInPrompt(seat) ? smaller(seat.request.promptLength - seat.position, serving.chunkRows)
                            : 1;
  }
  static MPK_DEVICE bool hasOutputAfter(const Seat &seat, U32 rows) {
    return seat.position + rows >= seat.request.promptLength;
  }
  /// Decode goes first, so that no stream stalls, and then prompts in order of arrival.
  static MPK_DEVICE bool precedes(const Seat &a, const Seat &b) {
    return isInPrompt(a) != isInPrompt(b) ? isInPrompt(b) : int(a.arrival - b.arrival) < 0;
  }

  /// A seat's place in the next step.
  struct Place {
    U32 segment;
    U32 firstRow;
    U32 output;
    U32 rows;
    bool isLast;
  };

  MPK_DEVICE Place placeOf(const Seat &seat) const {
    Place place{0, 0, 0, 0, true};
#pragma unroll 1
    for (U32 index = 0; index < serving.seats; ++index) {
      const Seat &other = state.seats[index];
      if (other.address == 0)
        continue;
      place.isLast &= !precedes(seat, other);
      if (precedes(other, seat)) {
        place.segment += 1;
        place.firstRow += wantedRows(other);
        place.output += hasOutputAfter(other, wantedRows(other));
      }
    }
    place.rows =
        smaller(wantedRows(seat), serving.maxRows - smaller(place.firstRow, serving.maxRows));
    place.isLast |= place.firstRow + place.rows == serving.maxRows;
    return place;
  }

  MPK_DEVICE void plan() const {
    Seat &seat = state.seats[ownIndex()];
    bool hasSeat = isTaken(ownIndex());
    Place place = hasSeat && !scratch.isSliceOver ? placeOf(seat) : Place{};
    bool hasOutput = place.rows != 0 && hasOutputAfter(seat, place.rows);
    if (place.rows != 0)
      writeTokens(seat, place);
    bool samples = context.meet(hasOutput && seat.request.sampling.temperature != 0);
    if (!context.meet(place.rows != 0) && context.thread == 0)
      ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, rowCount), 0);
    if (!hasSeat || helper() != 0)
      return;

    U32 endRow = place.firstRow + place.rows;
    if (place.rows != 0) {
      U64 segment = MPK_MEMBER_ADDRESS(launch.step, Step, segment[place.segment]);
      ptx::storePair(segment, place.firstRow, place.rows);
      ptx::storePair(segment + 8, seat.position, ownIndex() * serving.pagesPerSeat);
      ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, reach[place.segment]),
                     seat.request.promptLength);
    }
    seat.position += place.rows;
    seat.output = hasOutput ? place.output : kNoOutput;
    if (hasOutput)
      ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, outputRow[place.output]), endRow - 1);
    if (hasOutput && samples)
      writeSampling(seat);
    if (place.rows != 0 && place.isLast) {
      ptx::storePair(MPK_MEMBER_ADDRESS(launch.step, Step, rowCount), endRow, place.segment + 1);
      ptx::storePair(MPK_MEMBER_ADDRESS(launch.step, Step, outputCount), place.output + hasOutput,
                     place.segment != 0 ? kEveryTask : seat.position - 1);
      ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, samples), samples);
    }
  }

  MPK_DEVICE void writeTokens(const Seat &seat, const Place &place) const {
    U64 first = MPK_MEMBER_ADDRESS(launch.step, Step, token[place.firstRow]);
    if (!isInPrompt(seat)) {
      if (helper() == 0)
        ptx::storeWord(first, seat.token);
      return;
    }
    U32 tokens[kMaxRows / kHelpers];
#pragma unroll
    for (U32 i = 0; i < kMaxRows / kHelpers; ++i)
      tokens[i] = ptx::loadRelaxedSystem(
          wordOf(seat, seat.request.stopCount + seat.position +
                           smaller(i * kHelpers + helper(), place.rows - 1)));
#pragma unroll
    for (U32 i = 0; i < kMaxRows / kHelpers; ++i)
      if (U32 row = i * kHelpers + helper(); row < place.rows)
        ptx::storeWord(first + row * sizeof(U32), tokens[i] - 1);
  }

  MPK_DEVICE void writeSampling(const Seat &seat) const {
    const auto *words = reinterpret_cast<const U32 *>(&seat.request.sampling);
#pragma unroll
    for (U32 i = 0; i < sizeof(Sampling) / sizeof(U32); i += 2)
      ptx::storePair(launch.results.samplings + seat.output * sizeof(Sampling) + i * sizeof(U32),
                     words[i], words[i + 1]);
  }

  const StepContext &context;
  const LaunchParams &launch;
  const Serving &serving;
  Scratch &scratch;
  SchedulerState &state;
};

} // namespace mpk::device

#endif
