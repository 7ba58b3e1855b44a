// The greedy choice, in two rounds: the best of each part of the vocabulary, then the best part.

#ifndef MPK_RUNTIME_DEVICE_TASKS_ARGMAX_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ARGMAX_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/Operands.h"

namespace mpk::device {

/// A logit and its token in one integer, greater for a greater logit and then for a lower token.
/// Every real candidate beats the default one, so the winner is in range, and a NaN beats all.
struct Candidate {
  U64 key = 0;

  static MPK_DEVICE Candidate of(float logit, U32 token) {
    // Adding zero makes -0 equal to +0, and every NaN positive.
    U32 bits = ptx::asBits(logit + 0.0F);
    return fromWords(~token, bits >> 31 ? ~bits : bits | 1U << 31);
  }
  static MPK_DEVICE Candidate fromWords(U32 low, U32 high) { return {U64(high) << 32 | low}; }

  MPK_DEVICE U32 low() const { return U32(key); }
  MPK_DEVICE U32 high() const { return U32(key >> 32); }
  MPK_DEVICE U32 token() const { return ~low(); }
  MPK_DEVICE U32 logitBits() const { return high() >> 31 ? high() & ~(1U << 31) : ~high(); }

  MPK_DEVICE void consider(Candidate other) { key = other.key > key ? other.key : key; }

  MPK_DEVICE void considerWarp() {
#pragma unroll
    for (U32 mask = kWarpSize / 2; mask > 0; mask /= 2)
      consider(fromWords(ptx::exchangeXor(low(), mask), ptx::exchangeXor(high(), mask)));
  }
};

/// Tile 0 is a range of parts, each of kPartWidth logits.
template <typename Config>
struct ArgmaxPartTask : ArgmaxOperands {
  static constexpr U32 kSharedBytes = kWarps * sizeof(Candidate);

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
#pragma unroll 1
    for (U32 row = 0; row < context.step().outputCount; ++row)
#pragma unroll 1
      for (U32 part = context.task.tile[0].begin; part < context.task.tile[0].end; ++part)
        choose(context, row, part);
    return true;
  }

  static MPK_DEVICE void choose(const TaskContext &context, U32 row, U32 part) {
    static_assert(Config::kPartWidth % kThreads == 0, "threads take equal shares");
    Candidate best;
#pragma unroll
    for (U32 i = 0; i < Config::kPartWidth; i += kThreads) {
      U32 token = smaller(part * Config::kPartWidth + i + context.thread, Config::kWidth - 1);
      best.consider(Candidate::of(loadElement<F32>(context.row(kInput, row), token), token));
    }
    best.considerWarp();
    auto *ofWarp = reinterpret_cast<Candidate *>(context.shared);
    if (context.lane() == 0)
      ofWarp[context.warp()] = best;
    ptx::syncWarp();
    ptx::syncBlock();
    if (context.warp() == 0) {
      best = ofWarp[context.lane() % kWarps];
      best.considerWarp();
      if (context.lane() == 0)
        ptx::storePair(context.row(kOutput, row) + part * sizeof(Candidate), best.low(),
                       best.high());
      ptx::syncWarp();
    }
    ptx::syncBlock();
  }
};

/// A row of the output is the token and the bits of its logit.
template <typename Config>
struct ArgmaxTask : ArgmaxOperands {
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
        Words<2> words = ptx::loadPair(context.row(kInput, row) + part * sizeof(Candidate));
        best.consider(Candidate::fromWords(words.word[0], words.word[1]));
      }
      best.considerWarp();
      if (context.lane() == 0)
        ptx::storePair(context.row(kOutput, row), best.token(), best.logitBits());
    }
    return true;
  }
};

} // namespace mpk::device

#endif
