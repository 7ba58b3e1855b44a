#include "runtime/vgpu/check/BlockOrder.h"

#include "runtime/vgpu/machine/Warp.h"

#include <algorithm>

namespace mpk::vgpu {

Mask BlockOrder::unfenced(U32 warp, int lane, Moment access, Space space) const {
  access.lanes = circleOf(warp).known.fenced(space).unknownLanes(access);
  const LocalKnowledge &own = warps[warp].threads[lane].acquired;
  access.lanes = own.atBarrier.fenced(space).unknownLanes(access);
  return own.rest.fenced(space).unknownLanes(access);
}

LocalKnowledge BlockOrder::acquiredBy(U32 warp, Mask lanes) const {
  LocalKnowledge all;
  const LocalKnowledge *previous = nullptr;
  for (int lane : SetBits(lanes & warps[warp].withAcquired)) {
    const LocalKnowledge &own = warps[warp].threads[lane].acquired;
    if (!previous || !own.isSameAs(*previous))
      all.add(own);
    previous = &own;
  }
  return all;
}

void BlockOrder::acquire(U32 warp, Mask lanes, const LocalKnowledge &knowledge) {
  if (!knowledge)
    return;
  warps[warp].withAcquired |= lanes;
  for (int lane : SetBits(lanes))
    warps[warp].threads[lane].acquired.add(knowledge);
}

LocalKnowledge BlockOrder::snapshot(U32 warp, Mask lanes) {
  const Circle &circle = circleOf(warp);
  LocalKnowledge all{Knowledge({everyone.met,
                                circle.met,
                                {block, warp + 1, kAllLanes, warps[warp].barrierTime},
                                now(warp, lanes)}),
                     std::max(circle.met.time, everyone.met.time), circle.known};
  ++time;
  all.add(acquiredBy(warp, lanes));
  return all;
}

void BlockOrder::syncWarp(U32 warp, Mask lanes) {
  LocalKnowledge pooled;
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

void BlockOrder::meet(Circle &circle, const Knowledge &arrived) {
  circle.met.time = time++;
  Knowledge learnt = arrived;
  for (U32 warp = 0; warp < warps.size(); ++warp) {
    if ((circle.met.lanes >> warp & 1) == 0)
      continue;
    learnt.add(acquiredBy(warp, kAllLanes).rest);
    for (int lane : SetBits(std::exchange(warps[warp].withAcquired, 0)))
      warps[warp].threads[lane].acquired = {};
  }
  circle.known.add(learnt);
  if (learnt)
    learnt.copyLatest(circle.latest);
  if (block < circle.latest.size())
    circle.latest[block] = circle.met;
}

void BlockOrder::completeBarrier(U32 barrier, std::span<const Mask> waiting, bool isWholeBlock) {
  LocalKnowledge pooled = std::exchange(arrivals[barrier], {});
  if (isWholeBlock) {
    meet(everyone, team.known);
    team.known = everyone.known;
    team.latest = everyone.latest;
    return;
  }
  Mask wholeWarps = 0;
  for (U32 warp = 0; warp < waiting.size(); ++warp)
    wholeWarps |= Mask(waiting[warp] == kAllLanes) << warp;
  if (std::popcount(wholeWarps) + std::ranges::count(waiting, 0) == std::ssize(waiting)) {
    if (team.met.lanes == 0 && 2 * std::popcount(wholeWarps) > std::ssize(waiting))
      team.met.lanes = wholeWarps;
    if (team.met.lanes == wholeWarps)
      return meet(team, pooled.rest);
  }
  for (U32 warp = 0; warp < waiting.size(); ++warp)
    if (waiting[warp])
      pooled.add(snapshot(warp, waiting[warp]));
  for (U32 warp = 0; warp < waiting.size(); ++warp)
    acquire(warp, waiting[warp], pooled);
}

void BlockOrder::fence(U32 warp, Mask lanes, const Semantics &semantics) {
  bool isWide = semantics.scope >= Scope::Gpu;
  for (int lane : SetBits(lanes)) {
    Thread &thread = warps[warp].threads[lane];
    if (semantics.acquires) {
      acquire(warp, Mask(1) << lane, std::exchange(thread.observed.inBlock, {}));
      if (isWide)
        acquire(warp, Mask(1) << lane, {std::exchange(thread.observed.inGpu, {})});
      if (semantics.scope == Scope::System)
        acquire(warp, Mask(1) << lane, {std::exchange(thread.observed.inSystem, {})});
    }
    if (semantics.releases) {
      thread.released.inBlock = snapshot(warp, Mask(1) << lane);
      if (isWide)
        thread.released.inGpu = thread.released.inBlock.whole();
      if (semantics.scope == Scope::System)
        thread.released.inSystem = thread.released.inGpu;
    }
  }
}

void BlockOrder::proxyFence(U32 warp, Mask lanes, Space space) {
  // PTX does not say whose fence counts. On hardware, a copy has overtaken the loads of shared
  // memory that another thread had left open, so there only the accessing thread's own does.
  if (space == Space::Shared) {
    acquire(warp, lanes, {Knowledge({now(warp, lanes)}).afterProxyFence(space)});
    ++time;
    return;
  }
  for (int lane : SetBits(lanes))
    acquire(warp, Mask(1) << lane,
            {snapshot(warp, Mask(1) << lane).whole().afterProxyFence(space)});
}

void BlockOrder::observe(U32 warp, int lane, const Semantics &semantics,
                         const ScopedKnowledge &published) {
  ScopedKnowledge seen{published.inBlock,
                       semantics.scope >= Scope::Gpu ? published.inGpu : Knowledge(),
                       semantics.scope == Scope::System ? published.inSystem : Knowledge()};
  if (semantics.acquires) {
    acquire(warp, Mask(1) << lane, seen.inBlock);
    acquire(warp, Mask(1) << lane, {seen.inGpu});
    acquire(warp, Mask(1) << lane, {seen.inSystem});
  } else {
    warps[warp].threads[lane].observed.add(seen);
  }
}

ScopedKnowledge BlockOrder::publish(U32 warp, int lane, const Semantics &semantics) {
  ScopedKnowledge published = warps[warp].threads[lane].released;
  if (semantics.releases)
    published.inBlock = snapshot(warp, Mask(1) << lane);
  if (semantics.scope < Scope::Gpu)
    published.inGpu = {};
  else if (semantics.releases)
    published.inGpu = published.inBlock.whole();
  if (semantics.scope < Scope::System)
    published.inSystem = {};
  else if (semantics.releases)
    published.inSystem = published.inGpu;
  return published;
}

Moment BlockOrder::completionOn(U32 offset) {
  // As if by a block of its own, so that no barrier of this one covers it.
  return {~block, offset + 1, 1, time++};
}

Moment BlockOrder::endOfProducts(U32 warp, U32 group) const {
  // As if on an mbarrier at an odd offset, where none can be.
  U32 offset = 2 * (warp / kWarpgroupWarps) + 1;
  return {~block, offset + 1, 1, group};
}

void BlockOrder::awaitProducts(U32 warp, U32 group) {
  acquire(warp, kAllLanes, {Knowledge({endOfProducts(warp, group)})});
}

} // namespace mpk::vgpu
