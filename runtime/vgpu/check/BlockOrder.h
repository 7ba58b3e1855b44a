#ifndef MPK_RUNTIME_VGPU_CHECK_BLOCKORDER_H
#define MPK_RUNTIME_VGPU_CHECK_BLOCKORDER_H

#include "runtime/vgpu/check/Knowledge.h"
#include "runtime/vgpu/check/Semantics.h"

#include <bit>
#include <map>

namespace mpk::vgpu {

/// Knowledge by the scope that it takes to pass it on.
struct ScopedKnowledge {
  Knowledge inBlock;
  Knowledge beyond;

  void add(const ScopedKnowledge &other) {
    inBlock.add(other.inBlock);
    beyond.add(other.beyond);
  }
};

/// What happens before each thread of one block.
class BlockOrder {
public:
  BlockOrder(U32 block, size_t warpCount) : block(block), warps(warpCount) {}

  /// The moment of an access that `lanes` make now.
  Moment now(U32 warp, Mask lanes) const { return {block, warp + 1, lanes, time}; }

  /// A quick test, which may miss, that every thread of the block knows of `access`.
  bool isCommonlyKnown(const Moment &access) const {
    return access.block < commonTimes.size() && access.time <= commonTimes[access.block];
  }

  /// Whether these lanes are sure to know the same of other threads.
  bool knowAlike(U32 warp, Mask lanes) const { return (warps[warp].withAcquired & lanes) == 0; }

  /// The lanes of `access` that do not happen before what `lanes`, which know alike, do next.
  Mask unordered(U32 warp, Mask lanes, Moment access) const {
    int lane = std::countr_zero(lanes);
    Mask itself = std::has_single_bit(lanes) ? lanes : 0;
    if (access.block == block) {
      if (access.time <= barrierTime)
        return 0;
      if (access.group == warp + 1)
        access.lanes &= access.time <= warps[warp].barrierTime ? 0 : ~itself;
    }
    if (access.lanes)
      access.lanes = common.unknownLanes(access);
    return access.lanes ? warps[warp].threads[lane].acquired.unknownLanes(access) : 0;
  }

  /// The same for a bulk copy that it issues next, which also needs a proxy fence.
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

  struct Mbarrier {
    Knowledge arriving;
    Knowledge completed;
  };
  std::map<U32, Mbarrier> mbarriers;

private:
  struct Thread {
    /// Beyond what its whole block knows.
    Knowledge acquired;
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

  /// All that happens before these lanes, and all that they have done.
  Knowledge snapshot(U32 warp, Mask lanes);
  Knowledge acquiredBy(U32 warp, Mask lanes) const;
  void acquire(U32 warp, Mask lanes, const Knowledge &knowledge);

  U32 block;
  /// It advances whenever the accesses so far are made known to anyone.
  U32 time = 1;
  U32 barrierTime = 0;
  Knowledge common;
  /// Most of `common` and of `barrierTime` again, by block.
  std::array<U32, 256> commonTimes = {};
  std::vector<WarpOrder> warps;
  std::array<Knowledge, 16> arrivals;
  /// Lanes that knew the same and learn the same share one result.
  struct {
    Knowledge before;
    Knowledge added;
    Knowledge after;
  } lastAcquire;
};

} // namespace mpk::vgpu

#endif
