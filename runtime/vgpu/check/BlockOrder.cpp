#include "runtime/vgpu/check/BlockOrder.h"

#include "runtime/vgpu/machine/Warp.h"

namespace mpk::vgpu {

Mask BlockOrder::unfenced(U32 warp, int lane, Moment access, Space space) const {
  access.lanes = common.fenced(space).unknownLanes(access);
  return warps[warp].threads[lane].acquired.fenced(space).unknownLanes(access);
}

Knowledge BlockOrder::acquiredBy(U32 warp, Mask lanes) const {
  Knowledge all;
  Knowledge previous;
  for (int lane : SetBits(lanes & warps[warp].withAcquired))
    if (const Knowledge &own = warps[warp].threads[lane].acquired; !own.isSameAs(previous))
      all.add(previous = own);
  return all;
}

void BlockOrder::acquire(U32 warp, Mask lanes, const Knowledge &knowledge) {
  if (!knowledge)
    return;
  warps[warp].withAcquired |= lanes;
  for (int lane : SetBits(lanes)) {
    Knowledge &own = warps[warp].threads[lane].acquired;
    if (!own.isSameAs(lastAcquire.before) || !knowledge.isSameAs(lastAcquire.added)) {
      lastAcquire = {own, knowledge, own};
      lastAcquire.after.add(knowledge);
    }
    own = lastAcquire.after;
  }
}

Knowledge BlockOrder::snapshot(U32 warp, Mask lanes) {
  Knowledge all({{block, Moment::kWholeBlock, kAllLanes, barrierTime},
                 {block, warp + 1, kAllLanes, warps[warp].barrierTime},
                 now(warp, lanes)});
  ++time;
  all.add(common);
  all.add(acquiredBy(warp, lanes));
  return all;
}

void BlockOrder::syncWarp(U32 warp, Mask lanes) {
  Knowledge pooled;
  if (lanes == kAllLanes) {
    warps[warp].barrierTime = time++;
    pooled = acquiredBy(warp, lanes);
  } else {
    pooled = snapshot(warp, lanes);
  }
  if (!pooled)
    return;
  warps[warp].withAcquired |= lanes;
  for (int lane : SetBits(lanes))
    warps[warp].threads[lane].acquired = pooled;
}

void BlockOrder::arrive(U32 barrier, U32 warp, Mask lanes) {
  arrivals[barrier].add(snapshot(warp, lanes));
}

void BlockOrder::completeBarrier(U32 barrier, std::span<const Mask> waiting, bool isWholeBlock) {
  Knowledge pooled = std::exchange(arrivals[barrier], {});
  if (!isWholeBlock) {
    for (U32 warp = 0; warp < waiting.size(); ++warp)
      if (waiting[warp])
        pooled.add(snapshot(warp, waiting[warp]));
    for (U32 warp = 0; warp < waiting.size(); ++warp)
      acquire(warp, waiting[warp], pooled);
    return;
  }
  barrierTime = time++;
  Knowledge before = common;
  for (U32 warp = 0; warp < waiting.size(); ++warp) {
    common.add(acquiredBy(warp, kAllLanes));
    for (int lane : SetBits(std::exchange(warps[warp].withAcquired, 0)))
      warps[warp].threads[lane].acquired = {};
  }
  if (!common.isSameAs(before))
    common.copyBlockTimes(commonTimes);
  if (block < commonTimes.size())
    commonTimes[block] = barrierTime;
}

void BlockOrder::fence(U32 warp, Mask lanes, const Semantics &semantics) {
  bool isWide = semantics.scope >= Scope::Gpu;
  for (int lane : SetBits(lanes)) {
    Thread &thread = warps[warp].threads[lane];
    if (semantics.acquires) {
      acquire(warp, Mask(1) << lane, std::exchange(thread.observed.inBlock, {}));
      if (isWide)
        acquire(warp, Mask(1) << lane, std::exchange(thread.observed.beyond, {}));
    }
    if (semantics.releases) {
      thread.released.inBlock = snapshot(warp, Mask(1) << lane);
      if (isWide)
        thread.released.beyond = thread.released.inBlock;
    }
  }
}

void BlockOrder::proxyFence(U32 warp, Mask lanes, Space space) {
  for (int lane : SetBits(lanes))
    acquire(warp, Mask(1) << lane, snapshot(warp, Mask(1) << lane).afterProxyFence(space));
}

void BlockOrder::observe(U32 warp, int lane, const Semantics &semantics,
                         const ScopedKnowledge &published) {
  ScopedKnowledge seen{published.inBlock,
                       semantics.scope >= Scope::Gpu ? published.beyond : Knowledge()};
  if (semantics.acquires) {
    acquire(warp, Mask(1) << lane, seen.inBlock);
    acquire(warp, Mask(1) << lane, seen.beyond);
  } else {
    warps[warp].threads[lane].observed.add(seen);
  }
}

ScopedKnowledge BlockOrder::publish(U32 warp, int lane, const Semantics &semantics) {
  ScopedKnowledge published = warps[warp].threads[lane].released;
  if (semantics.releases)
    published.inBlock = published.beyond = snapshot(warp, Mask(1) << lane);
  if (semantics.scope < Scope::Gpu)
    published.beyond = {};
  return published;
}

Moment BlockOrder::completionOn(U32 offset) {
  // As if by a block of its own, so that no barrier of this one covers it.
  return {~block, offset + 1, 1, time++};
}

} // namespace mpk::vgpu
