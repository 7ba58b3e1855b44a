#ifndef MPK_RUNTIME_DEVICE_TASKS_EXPERTCHOICE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EXPERTCHOICE_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// The experts of one row, as a warp finds them from the router's logits. Lane r has rank r.
template <typename Config>
class ExpertChoice {
public:
  struct Chosen {
    U32 expert;
    float logit;
  };

  MPK_DEVICE ExpertChoice(const TaskContext &context, U32 row) : context(context), row(row) {}

  /// The lowest expert wins a tie.
  MPK_DEVICE Chosen choose() const {
    float logits[kWords];
    int keys[kWords];
#pragma unroll
    for (U32 word = 0; word < kWords; ++word)
      logits[word] = loadLogit(word);
#pragma unroll
    for (U32 word = 0; word < kWords; ++word)
      keys[word] = ownExpert(word) < Config::kExperts
                       ? greater(int(flipOrder(ptx::asBits(logits[word]))), kOutOfTheRunning + 1)
                       : kOutOfTheRunning;

    U32 chosen = 0;
    float logit = 0;
#pragma unroll 1
    for (U32 rank = 0; rank < kTopK; ++rank) {
      int key = keys[0];
      U32 candidate = ownExpert(0);
#pragma unroll
      for (U32 word = 1; word < kWords; ++word) {
        candidate = keys[word] > key ? ownExpert(word) : candidate;
        key = greater(key, keys[word]);
      }
      int best = ptx::greatestOfLanes(key);
      U32 expert = ~ptx::greatestOfLanes(key == best ? ~int(candidate) : kOutOfTheRunning);
#pragma unroll
      for (U32 word = 0; word < kWords; ++word)
        keys[word] = ownExpert(word) == expert ? kOutOfTheRunning : keys[word];
      chosen = context.lane() == rank ? expert : chosen;
      logit = context.lane() == rank ? ptx::asFloat(flipOrder(best)) : logit;
    }
    return {chosen, logit};
  }

  /// A softmax over the chosen experts, or over all.
  MPK_DEVICE float weigh(float logit) const {
    float top = ptx::asFloat(ptx::valueOfLane(ptx::asBits(logit), 0));
    auto share = [&](bool counts, float x) { return counts ? ptx::exp2((x - top) * kLog2E) : 0; };
    float own = share(context.lane() < kTopK, logit);
    float total = Config::kNormalises ? own : 0;
    if constexpr (!Config::kNormalises)
#pragma unroll
      for (U32 word = 0; word < kWords; ++word)
        total += share(ownExpert(word) < Config::kExperts, loadLogit(word));
    return own * ptx::reciprocal(warpSum(total));
  }

private:
  static constexpr U32 kTopK = Config::kTopK;
  /// A lane has one expert of each 32.
  static constexpr U32 kWords = divideUp(Config::kExperts, kWarpSize);
  /// Below the key of any logit, NaNs too, so that the choices are distinct experts whatever the
  /// data.
  static constexpr int kOutOfTheRunning = -0x7fffffff - 1;

  static MPK_DEVICE int greater(int a, int b) { return a > b ? a : b; }
  MPK_DEVICE U32 ownExpert(U32 word) const { return word * kWarpSize + context.lane(); }

  MPK_DEVICE float loadLogit(U32 word) const {
    return loadElement<F32>(context.row(Config::kRouter, row),
                            smaller(ownExpert(word), Config::kExperts - 1));
  }

  const TaskContext &context;
  U32 row;
};

} // namespace mpk::device

#endif
