#ifndef MPK_RUNTIME_VGPU_CHECK_BLOCKORDER_H
#define MPK_RUNTIME_VGPU_CHECK_BLOCKORDER_H

#include "runtime/vgpu/check/Knowledge.h"
#include "runtime/vgpu/check/Semantics.h"

#include <bit>
#include <map>

namespace mpk::vgpu {

/// Knowledge as it passes within a block. What the block's warps knew at a barrier includes all
/// that they knew at earlier ones, so that large part is never joined.
struct LocalKnowledge {
  Knowledge rest;
  U32 barrierTime = 0;
  Knowledge atBarrier = {};

  explicit operator bool() const { return rest || atBarrier; }
  bool isSameAs(const LocalKnowledge &other) const {
    return rest.isSameAs(other.rest) && barrierTime == other.barrierTime;
  }
  void add(const LocalKnowledge &other) {
    rest.add(other.rest);
    if (other.barrierTime > barrierTime)
      std::tie(barrierTime, atBarrier) = std::tie(other.barrierTime, other.atBarrier);
  }
  Knowledge whole() const {
    Knowledge all = atBarrier;
    all.add(rest);
    return all;
  }
};

/// Knowledge by the scope that it takes to pass it on.
struct ScopedKnowledge {
  LocalKnowledge inBlock;
  Knowledge inGpu;
  Knowledge inSystem = {};

  void add(const ScopedKnowledge &other) {
    inBlock.add(other.inBlock);
    inGpu.add(other.inGpu);
    inSystem.add(other.inSystem);
  }
};

/// What happens before each thread of one block.
class BlockOrder {
public:
  BlockOrder(U32 block, size_t warpCount) : block(block), warps(warpCount) {}

  /// The moment of an access that `lanes` make now.
  Moment now(U32 warp, Mask lanes) const { return {block, warp + 1, lanes, time}; }

  /// A quick test, which may miss, that every thread of the warp knows of `access`.
  bool isCommonlyKnown(U32 warp, const Moment &access) const {
    const Circle &circle = circleOf(warp);
    return access.block < circle.latest.size() && circle.latest[access.block].covers(access);
  }

  /// Whether these lanes are sure to know the same of other threads.
  bool knowAlike(U32 warp, Mask lanes) const { return (warps[warp].withAcquired & lanes) == 0; }

  /// The lanes of `access` that do not happen before what `lanes`, which know alike, do next.
  Mask unordered(U32 warp, Mask lanes, Moment access) const {
    int lane = std::countr_zero(lanes);
    Mask itself = std::has_single_bit(lanes) ? lanes : 0;
    if (access.block == block) {
      if (access.time <= everyone.met.time || circleOf(warp).met.covers(access))
        return 0;
      if (access.group == warp + 1)
        access.lanes &= access.time <= warps[warp].barrierTime ? 0 : ~itself;
    }
    const LocalKnowledge &own = warps[warp].threads[lane].acquired;
    for (const Knowledge *known : {&own.rest, &circleOf(warp).known, &own.atBarrier})
      if (access.lanes)
        access.lanes = known->unknownLanes(access);
    return access.lanes;
  }

  /// Those that lack the proxy fence which a bulk copy that `lane` issues next also needs.
  Mask unfenced(U32 warp, int lane, Moment access, Space space) const;

  void syncWarp(U32 warp, Mask lanes);
  /// An arrival that does not wait.
  void arrive(U32 barrier, U32 warp, Mask lanes);
  /// `waiting` has each warp's lanes. Threads that have exited are not ordered by it.
  void completeBarrier(U32 barrier, std::span<const Mask> waiting, bool isWholeBlock);

  void fence(U32 warp, Mask lanes, const Semantics &semantics);
  void proxyFence(U32 warp, Mask lanes, Space space);
  /// A strong read has seen what `published` stands for.
  void observe(U32 warp, int lane, const Semantics &semantics, const ScopedKnowledge &published);
  /// What a strong write publishes, by its own release or by an earlier fence.
  ScopedKnowledge publish(U32 warp, int lane, const Semantics &semantics);

  /// A moment that only a wait on the mbarrier at `offset` makes known.
  Moment completionOn(U32 offset);
  /// One that only a wait for that group of `wgmma` makes known, in any warp of the warpgroup.
  Moment endOfProducts(U32 warp, U32 group) const;
  void awaitProducts(U32 warp, U32 group);

  struct Mbarrier {
    LocalKnowledge arriving;
    LocalKnowledge completed;
  };
  std::map<U32, Mbarrier> mbarriers;

private:
  struct Thread {
    /// Beyond what its circle knows.
    LocalKnowledge acquired;
    /// What a fence would acquire.
    ScopedKnowledge observed;
    /// What its fences have released.
    ScopedKnowledge released;
  };

  struct WarpOrder {
    U32 barrierTime = 0;
    Mask withAcquired = 0;
    std::array<Thread, kWarpSize> threads;
  };

  /// Whole warps that meet at barriers, and keep what they all know once.
  struct Circle {
    Moment met;
    Knowledge known;
    /// Most of `known` and `met` again, by block.
    std::array<Moment, 256> latest = {};
  };

  const Circle &circleOf(U32 warp) const { return team.met.lanes >> warp & 1 ? team : everyone; }
  void meet(Circle &circle, const Knowledge &arrived);
  /// All that happens before these lanes, and all that they have done.
  LocalKnowledge snapshot(U32 warp, Mask lanes);
  LocalKnowledge acquiredBy(U32 warp, Mask lanes) const;
  void acquire(U32 warp, Mask lanes, const LocalKnowledge &knowledge);

  U32 block;
  /// It advances whenever the accesses so far are made known to anyone.
  U32 time = 1;
  Circle everyone{{block, Moment::kWarps, kAllLanes, 0}, {}};
  /// The first majority of warps to meet without the others. It knows all that everyone does.
  Circle team{{block, Moment::kWarps, 0, 0}, {}};
  std::vector<WarpOrder> warps;
  std::array<LocalKnowledge, 16> arrivals;
};

} // namespace mpk::vgpu

#endif
