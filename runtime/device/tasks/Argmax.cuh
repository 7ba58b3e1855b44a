// The greedy choice, in two rounds: the best of each part of the vocabulary, then the best part.

#ifndef MPK_RUNTIME_DEVICE_TASKS_ARGMAX_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ARGMAX_CUH

#include "runtime/device/Candidate.cuh"
#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// Tile 0 is a range of parts, each of kPartWidth logits.
template <typename Config>
struct ArgmaxPartTask {
  static constexpr U32 kSharedBytes = kWarps * sizeof(Candidate);

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    U32 rows = context.step().outputCount;
#pragma unroll 1
    for (U32 part = context.task.tile[0].begin; part < context.task.tile[0].end; ++part)
      if (rows == 1) {
        chooseAsBlock(context, part);
      } else {
#pragma unroll 1
        for (U32 row = context.warp(); row < rows; row += kWarps)
          store(context, row, part, bestOfWarp<kWarpSize>(context, row, part, context.lane()));
      }
    return true;
  }

  template <U32 Threads>
  static MPK_DEVICE Candidate bestOfWarp(const TaskContext &context, U32 row, U32 part,
                                         U32 thread) {
    static_assert(Config::kPartWidth % Threads == 0, "threads take equal shares");
    Candidate best;
#pragma unroll 16
    for (U32 i = 0; i < Config::kPartWidth; i += Threads) {
      U32 token = smaller(part * Config::kPartWidth + i + thread, Config::kWidth - 1);
      best.consider(Candidate::of(loadElement<F32>(context.resultRow(row), token), token));
    }
    best.considerWarp();
    return best;
  }

  static MPK_DEVICE void store(const TaskContext &context, U32 row, U32 part, Candidate best) {
    if (context.lane() == 0)
      ptx::storePair(context.row(Config::kOutput, row) + part * sizeof(Candidate), best.low(),
                     best.high());
    ptx::syncWarp();
  }

  static MPK_DEVICE void chooseAsBlock(const TaskContext &context, U32 part) {
    Candidate best = bestOfWarp<kThreads>(context, 0, part, context.thread);
    auto *ofWarp = reinterpret_cast<Candidate *>(context.shared);
    if (context.lane() == 0)
      ofWarp[context.warp()] = best;
    ptx::syncWarp();
    ptx::syncBlock();
    if (context.warp() == 0) {
      best = ofWarp[context.lane() % kWarps];
      best.considerWarp();
      store(context, 0, part, best);
    }
    ptx::syncBlock();
  }
};

/// A row of the output is the token and the bits of its logit.
template <typename Config>
struct ArgmaxTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
#pragma unroll 1
    for (U32 row = context.warp(); row < context.step().outputCount; row += kWarps) {
      Candidate best;
#pragma unroll
      for (U32 first = 0; first < Config::kParts; first += kWarpSize) {
        U32 part = smaller(first + context.lane(), Config::kParts - 1);
        best.consider(Candidate::load(context.row(Config::kInput, row) + part * sizeof(Candidate)));
      }
      best.considerWarp();
      if (context.lane() == 0)
        ptx::storePair(context.row(Config::kOutput, row), best.token(), best.logitBits());
    }
    return true;
  }
};

} // namespace mpk::device

#endif
