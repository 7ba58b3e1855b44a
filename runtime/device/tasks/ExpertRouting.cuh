#ifndef MPK_RUNTIME_DEVICE_TASKS_EXPERTROUTING_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EXPERTROUTING_CUH

#include "runtime/device/tasks/ExpertChoice.cuh"
#include "runtime/device/tasks/ExpertsLayout.h"

namespace mpk::device {

/// Which experts each row has chosen. Every task works that out for itself, in shared memory, which
/// is quicker than to wait for another, unless the task before it has left the answer there. With a
/// ring, the experts in use are its selection.
template <typename Shape>
class Routing {
  using Config = typename Shape::Config;
  using Ring = typename Config::Ring;
  static constexpr U32 kTopK = Config::kTopK;
  /// A lane has one expert of each word of the bits in use.
  static constexpr U32 kWords = Shape::layout().usedWords();

public:
  explicit MPK_DEVICE Routing(const TaskContext &context) : context(context) {}

  // These three come in this order, with a block barrier between each two.

  MPK_DEVICE void clear() const {
    if constexpr (Ring::kExists) {
      if (context.warp() == 0)
        Ring::below(context.shared).clearSelection(context.lane());
    } else {
      if (context.thread < kWords)
        used()[context.thread] = 0;
      ptx::syncWarp();
    }
  }

  MPK_DEVICE void choose() const {
#pragma unroll 1
    for (U32 row = context.warp(); row < context.step().rowCount; row += kWarps)
      chooseFor(row);
  }

  MPK_DEVICE void publish() const {
    if constexpr (Ring::kExists) {
      if (context.thread == 0)
        Ring::below(context.shared).publishSelection();
      ptx::syncWarp();
    }
  }

  /// After choose(), turns the chosen experts' logits into their weights, by a softmax over them or
  /// over all. A barrier must follow.
  MPK_DEVICE void weigh() const {
#pragma unroll 1
    for (U32 row = context.warp(); row < context.step().rowCount; row += kWarps)
      weighRow(row);
  }

  MPK_DEVICE float &weightOf(U32 assignment) const { return at<float>(0)[assignment]; }
  MPK_DEVICE unsigned short &expertOf(U32 assignment) const {
    return at<unsigned short>(Shape::layout().expertsOffset())[assignment];
  }

  /// The one that has `place` others in use below it, or else kExperts.
  MPK_DEVICE U32 usedExpert(U32 place) const {
    int found = 0;
#pragma unroll
    for (U32 word = 0; word < kWords; ++word) {
      U32 bits = used()[word];
      if ((bits >> context.lane() & 1) != 0 && countBelowLane(bits) == place)
        found = int(Config::kExperts - ownExpert(word));
      place -= ptx::countBits(bits);
    }
    return Config::kExperts - ptx::greatestOfLanes(found);
  }

  /// Makes an expert's assignments this warp's list, and counts them.
  MPK_DEVICE U32 listAssignments(U32 expert) const {
    U32 assignments = context.step().rowCount * kTopK;
    U32 count = 0;
    ptx::syncWarp();
#pragma unroll 1
    for (U32 first = 0; first < assignments; first += kWarpSize) {
      U32 assignment = first + context.lane();
      bool belongs = assignment < assignments && expertOf(assignment) == expert;
      U32 lanes = ptx::ballot(belongs);
      if (belongs)
        listed(count + countBelowLane(lanes)) = static_cast<unsigned short>(assignment);
      count += ptx::countBits(lanes);
    }
    ptx::syncWarp();
    return count;
  }

  MPK_DEVICE unsigned short &listed(U32 index) const {
    return at<unsigned short>(Shape::layout().listsOffset())[context.warp() * kMaxRows + index];
  }

private:
  using Choice = ExpertChoice<Config>;

  MPK_DEVICE void chooseFor(U32 row) const {
    auto [expert, logit] = Choice(context, row).choose();
    if (context.lane() < kTopK) {
      expertOf(row * kTopK + context.lane()) = static_cast<unsigned short>(expert);
      weightOf(row * kTopK + context.lane()) = logit;
      ptx::setSharedBitsRelaxedBlock(&used()[expert / kWarpSize], 1U << expert % kWarpSize);
    }
    ptx::syncWarp();
  }

  MPK_DEVICE void weighRow(U32 row) const {
    bool hasRank = context.lane() < kTopK;
    float weight = Choice(context, row).weigh(hasRank ? weightOf(row * kTopK + context.lane()) : 0);
    if (hasRank)
      weightOf(row * kTopK + context.lane()) = weight;
    ptx::syncWarp();
  }

  MPK_DEVICE U32 ownExpert(U32 word) const { return word * kWarpSize + context.lane(); }

  MPK_DEVICE U32 countBelowLane(U32 bits) const {
    return ptx::countBits(bits & ((1U << context.lane()) - 1));
  }

  template <typename T>
  MPK_DEVICE T *at(U32 offset) const {
    return reinterpret_cast<T *>(context.shared + offset);
  }

  MPK_DEVICE U32 *used() const {
    if constexpr (Ring::kExists)
      return Ring::below(context.shared).control().selection;
    else
      return at<U32>(Shape::layout().usedOffset());
  }

  TaskContext context;
};

} // namespace mpk::device

#endif
