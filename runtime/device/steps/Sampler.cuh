#ifndef MPK_RUNTIME_DEVICE_STEPS_SAMPLER_CUH
#define MPK_RUNTIME_DEVICE_STEPS_SAMPLER_CUH

#include "runtime/device/Candidate.cuh"
#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/steps/Random.cuh"
#include "runtime/device/steps/StepContext.cuh"

namespace mpk::device {

/// Draws one output's token with a whole block, and without sorting.
///
/// Tokens are ordered by their Candidate keys, so each set that matters is all those above a
/// *floor*. Top-k searches for its floor. Top-p draws a token, and if that is outside the nucleus,
/// makes it the floor and draws again. A pass reads only the parts of the vocabulary whose best
/// token is above the floor. Sums have a fixed order, so the result depends on nothing else.
class Sampler {
public:
  MPK_DEVICE Sampler(const StepContext &context, U32 output)
      : context(context), results(context.launch.results), output(output),
        sampling(loadSampling(results, output)) {}

  MPK_DEVICE void run() {
    U64 chosen = results.chosen + output * sizeof(Words<2>);
    Words<2> greedy = ptx::loadPair(chosen);
    if (sampling.temperature == 0 || !isFinite(greedy.word[1]))
      return;
    if (context.thread == 0) {
      scratch().seed = sampling.seed;
      scratch().chosen = chosen;
    }
    ptx::syncWarp();
    best = Candidate::of(ptx::asFloat(greedy.word[1]), greedy.word[0]);
    bool hasTopK = sampling.topK != 0 && sampling.topK < results.vocabulary;
    U32 wanted = hasTopK ? U32(sampling.topK) : results.vocabulary;
    bool hasTopP = sampling.topP != 0 && sampling.topP != 1;

    // Fewer than `wanted` are above the ceiling, and at least that many from `lowest` on.
    U64 ceiling = best.key;
    U64 floor = hasTopK ? floorFromParts(wanted) : 0;
    U64 lowest = 0;
    U32 excess = 0;
    float nucleus = 0;
    Candidate drawn;
    // One loop for both searches, so that the pass is inlined once.
#pragma unroll 1
    for (U32 draws = 0;;) {
      Survey above = survey(floor);
      if (draws == 0 && above.count != wanted) {
        if (above.count < wanted) {
          ceiling = floor;
        } else {
          lowest = above.lowest;
          excess = above.count - wanted;
        }
        floor = excess <= kFewTokens ? lowest : lowest + (ceiling - lowest) / 2;
        continue;
      }
      if (draws == 0)
        nucleus = sampling.topP * above.mass;
      else if (above.mass < nucleus)
        break;
      drawn = draw(floor, above.ownMass, draws++);
      if (!hasTopP || drawn.key == best.key)
        break;
      floor = drawn.key;
    }
    if (context.thread == 0)
      ptx::storeWord(scratch().chosen, drawn.token());
    ptx::syncWarp();
  }

private:
  /// So many are dropped one by one in fewer passes than halving takes.
  static constexpr U32 kFewTokens = 4;

  /// Of the tokens above a floor.
  struct Survey {
    U32 count;
    float mass;
    U64 lowest;
    /// The part of the mass that this thread read.
    float ownMass;
  };

  struct Scratch {
    U64 greatest[kWarps];
    U32 count[kWarps];
    float mass[kWarps];
    U64 partBest[kThreads];
    /// A survey leaves no registers for these.
    U64 seed;
    U64 chosen;
  };

  MPK_DEVICE Scratch &scratch() const { return context.scratch<Scratch>(); }
  MPK_DEVICE U32 parts() const { return divideUp(results.vocabulary, results.partWidth); }

  MPK_DEVICE Candidate bestOfPart(U32 part) const {
    return Candidate::load(results.candidates + U64(output) * results.candidateStride +
                           part * sizeof(Candidate));
  }

  /// Past the vocabulary, it is below every floor.
  MPK_DEVICE Candidate candidate(U32 token) const {
    float logit = loadElement<F32>(results.rows + U64(output) * results.rowStride,
                                   smaller(token, results.vocabulary - 1));
    return token < results.vocabulary ? Candidate::of(logit, token) : Candidate();
  }

  MPK_DEVICE float massOf(Candidate token) const {
    // The bounds keep zero from meeting infinity, in the best token and in a masked one.
    float scale =
        ptx::max(kLog2E * ptx::reciprocal(ptx::max(sampling.temperature, 1e-30F)), 1e-30F);
    return ptx::exp2((ptx::asFloat(token.logitBits()) - ptx::asFloat(best.logitBits())) * scale);
  }

  /// Barriers come before and after the reading of what each warp left in `scratch`.
  MPK_DEVICE Candidate greatestOfBlock(Candidate own, Survey *sums = nullptr) const {
    own.considerWarp();
    if (context.lane() == 0)
      scratch().greatest[context.warp()] = own.key;
    context.meet();
    Candidate greatest{scratch().greatest[context.lane() % kWarps]};
    greatest.considerWarp();
    if (sums) {
      bool hasWarp = context.lane() < kWarps;
      sums->count = ptx::sumOfLanes(hasWarp ? scratch().count[context.lane() % kWarps] : 0);
      sums->mass = warpSum(hasWarp ? scratch().mass[context.lane() % kWarps] : 0);
    }
    context.meet();
    return greatest;
  }

  /// A floor with at least `wanted` above it: just below the best of the part of that rank.
  MPK_DEVICE U64 floorFromParts(U32 wanted) const {
    U32 count = smaller(parts(), kThreads);
    if (wanted > count)
      return 0;
    Candidate own = context.thread < count ? bestOfPart(context.thread) : Candidate();
    scratch().partBest[context.thread] = own.key;
    context.meet();
    U32 rank = 0;
#pragma unroll 4
    for (U32 part = 0; part < count; ++part)
      rank += scratch().partBest[part] >= own.key;
    return greatestOfBlock(rank == wanted ? own : Candidate()).key - 1;
  }

  /// A warp takes every kWarps-th part, and a lane every kWarpSize-th token of those.
  MPK_DEVICE Survey survey(U64 floor) const {
    constexpr U32 kBatch = 16;
    static_assert(kThreads % (kBatch * kWarpSize) == 0, "a part is whole batches");
    U32 count = 0;
    float mass = 0;
    Candidate invertedLowest;
#pragma unroll 1
    for (U32 first = context.warp(); first < parts(); first += kThreads) {
      U32 own = first + context.lane() * kWarps;
      U32 pending = ptx::ballot(bestOfPart(smaller(own, parts() - 1)).key > floor && own < parts());
#pragma unroll 1
      for (; pending != 0; pending &= pending - 1) {
        U32 start = (first + ptx::lowestBit(pending) * kWarps) * results.partWidth;
#pragma unroll 1
        for (U32 offset = 0; offset < results.partWidth; offset += kBatch * kWarpSize) {
          Candidate tokens[kBatch];
#pragma unroll
          for (U32 i = 0; i < kBatch; ++i)
            tokens[i] = candidate(start + offset + i * kWarpSize + context.lane());
#pragma unroll
          for (Candidate token : tokens) {
            bool isAbove = token.key > floor;
            count += isAbove;
            mass += isAbove ? massOf(token) : 0;
            invertedLowest.consider({isAbove ? ~token.key : 0});
          }
        }
      }
    }
    Survey found{ptx::sumOfLanes(count), warpSum(mass), 0, mass};
    if (context.lane() == 0) {
      scratch().count[context.warp()] = found.count;
      scratch().mass[context.warp()] = found.mass;
    }
    ptx::syncWarp();
    found.lowest = ~greatestOfBlock(invertedLowest, &found).key;
    return found;
  }

  /// First a thread by the mass that it read, then one of its tokens.
  MPK_DEVICE Candidate draw(U64 floor, float ownMass, U32 round) const {
    const Step &step = context.worker.step;
    U32 position = positionOfRow(step, step.outputRow[output]);
    auto enter = [&](float mass, U32 entrant, U32 stage) {
      float time = exponential(philox({{position, round, stage, entrant}}, scratch().seed));
      return Candidate::of(mass * ptx::reciprocal(time), entrant);
    };
    U32 reader = greatestOfBlock(enter(ownMass, context.thread, 0)).token();

    U32 perPart = results.partWidth / kWarpSize;
    Candidate winner;
#pragma unroll 1
    for (U32 i = context.thread; i < divideUp(parts(), kWarps) * perPart; i += kThreads) {
      U32 part = reader / kWarpSize + i / perPart * kWarps;
      U32 index = part * results.partWidth + i % perPart * kWarpSize + reader % kWarpSize;
      if (Candidate token = candidate(index); token.key > floor)
        winner.consider(enter(massOf(token), index, 1));
    }
    ptx::syncWarp();
    return candidate(greatestOfBlock(winner).token());
  }

  const StepContext &context;
  const Results &results;
  U32 output;
  Sampling sampling;
  Candidate best;
};

} // namespace mpk::device

#endif
