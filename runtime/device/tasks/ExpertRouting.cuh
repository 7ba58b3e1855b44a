#ifndef MPK_RUNTIME_DEVICE_TASKS_EXPERTROUTING_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EXPERTROUTING_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/Operands.h"

namespace mpk::device {

/// Which experts each row has chosen. Every task works that out for itself, in shared memory, which
/// is quicker than to wait for another. A *choice* is one rank of one row, numbered row by row.
template <typename Config>
class Routing : ExpertsOperands {
  static constexpr U32 kTopK = Config::kTopK;

public:
  static constexpr U32 kChoices = Config::kMaxRows * kTopK;
  /// Experts come in *sets* of one for each lane.
  static constexpr U32 kSets = divideUp(Config::kExperts, kWarpSize);

  struct alignas(16) State {
    float weight[kChoices];
    /// A bit for each expert that some row has chosen.
    U32 used[kSets];
    unsigned short expert[kChoices];
    unsigned short members[kWarps][kMaxRows];
  };

  explicit MPK_DEVICE Routing(const TaskContext &context)
      : context(context), state(*reinterpret_cast<State *>(context.shared)) {}

  /// A barrier must follow.
  MPK_DEVICE void clear() const {
    if (context.thread < kSets)
      state.used[context.thread] = 0;
    ptx::syncWarp();
  }

  /// A barrier must follow.
  MPK_DEVICE void choose() const {
#pragma unroll 1
    for (U32 row = context.warp(); row < context.step().rowCount; row += kWarps)
      chooseFor(row);
  }

  MPK_DEVICE U32 usedOfSet(U32 set) const { return state.used[set]; }
  MPK_DEVICE float weightOf(U32 choice) const { return state.weight[choice]; }
  MPK_DEVICE U32 expertOf(U32 choice) const { return state.expert[choice]; }

  /// Lists the choices of an expert as this warp's members, and counts them.
  MPK_DEVICE U32 listMembers(U32 expert) const {
    U32 choices = context.step().rowCount * kTopK;
    U32 count = 0;
    ptx::syncWarp();
#pragma unroll 1
    for (U32 first = 0; first < choices; first += kWarpSize) {
      U32 choice = first + context.lane();
      bool isMember = choice < choices && state.expert[choice] == expert;
      U32 lanes = ptx::ballot(isMember);
      if (isMember)
        state
            .members[context.warp()][count + ptx::countBits(lanes & ((1U << context.lane()) - 1))] =
            static_cast<unsigned short>(choice);
      count += ptx::countBits(lanes);
    }
    ptx::syncWarp();
    return count;
  }

  MPK_DEVICE U32 member(U32 index) const { return state.members[context.warp()][index]; }

private:
  /// Below the key of any logit, NaNs too, so that the choices are distinct experts whatever the
  /// data.
  static constexpr int kOutOfTheRunning = -0x7fffffff - 1;

  static MPK_DEVICE int greater(int a, int b) { return a > b ? a : b; }

  /// Lane r ends up with the expert of rank r. The lowest wins a tie.
  MPK_DEVICE void chooseFor(U32 row) const {
    float logits[kSets];
    int keys[kSets];
#pragma unroll
    for (U32 set = 0; set < kSets; ++set)
      logits[set] = loadElement<F32>(context.row(kRouter, row),
                                     smaller(ownExpert(set), Config::kExperts - 1));
#pragma unroll
    for (U32 set = 0; set < kSets; ++set)
      keys[set] = ownExpert(set) < Config::kExperts
                      ? greater(int(flipOrder(ptx::asBits(logits[set]))), kOutOfTheRunning + 1)
                      : kOutOfTheRunning;

    U32 chosen = 0;
    float logit = 0;
#pragma unroll 1
    for (U32 rank = 0; rank < kTopK; ++rank) {
      int key = keys[0];
      U32 candidate = ownExpert(0);
#pragma unroll
      for (U32 set = 1; set < kSets; ++set) {
        candidate = keys[set] > key ? ownExpert(set) : candidate;
        key = greater(key, keys[set]);
      }
      int best = ptx::greatestOfLanes(key);
      U32 expert = ~ptx::greatestOfLanes(key == best ? ~int(candidate) : kOutOfTheRunning);
#pragma unroll
      for (U32 set = 0; set < kSets; ++set)
        keys[set] = ownExpert(set) == expert ? kOutOfTheRunning : keys[set];
      chosen = context.lane() == rank ? expert : chosen;
      logit = context.lane() == rank ? ptx::asFloat(flipOrder(best)) : logit;
    }

    float weight = Config::kCombines ? weigh(logit, logits) : 0;
    if (context.lane() < kTopK) {
      state.expert[row * kTopK + context.lane()] = static_cast<unsigned short>(chosen);
      state.weight[row * kTopK + context.lane()] = weight;
      ptx::setSharedBitsRelaxedBlock(&state.used[chosen / kWarpSize], 1U << chosen % kWarpSize);
    }
    ptx::syncWarp();
  }

  /// A softmax over the chosen, or over all.
  MPK_DEVICE float weigh(float logit, const float (&logits)[kSets]) const {
    float top = ptx::asFloat(ptx::valueOfLane(ptx::asBits(logit), 0));
    auto share = [&](bool counts, float x) { return counts ? ptx::exp2((x - top) * kLog2E) : 0; };
    float own = share(context.lane() < kTopK, logit);
    float total = Config::kNormalises ? own : 0;
    if constexpr (!Config::kNormalises)
#pragma unroll
      for (U32 set = 0; set < kSets; ++set)
        total += share(ownExpert(set) < Config::kExperts, logits[set]);
    return own * ptx::reciprocal(warpSum(total));
  }

  MPK_DEVICE U32 ownExpert(U32 set) const { return set * kWarpSize + context.lane(); }

  TaskContext context;
  State &state;
};

} // namespace mpk::device

#endif
