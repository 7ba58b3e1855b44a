// The part of WarpClock that times loads, stores, atomics, fences and copies. An op takes effect
// when it is issued. Since all take about as long to reach L2, that keeps them in order.

#include "runtime/vgpu/instructions/BulkOperands.h"
#include "runtime/vgpu/timed/WarpClock.h"

namespace mpk::vgpu {
namespace {

/// No other warp can tell when a weak access was made, so it may come a little out of turn.
constexpr Cycle kWeakSlack = 64;
/// How far a warp gets ahead of its accesses that wait for the data path.
constexpr Cycle kDataPathQueue = 32;
/// An estimate of a read over PCIe.
constexpr double kHostNanoseconds = 1000;
/// Lanes take turns, in a loop of so many cycles. With its own work, a loader warp then issues a
/// copy every 45 ns, as one did on an H100.
constexpr Cycle kBulkIssueCycles = 53;
constexpr U32 kMatrixRowBytes = 16;

/// A larger bulk copy faults, or is a prefetch of no use.
constexpr U32 kLargestBulk = 1 << 24;

} // namespace

bool WarpClock::access(const Op *op, Mask lanes, const Cost &cost) {
  failedMbarrier.reset();
  if (cost.kind >= Cost::Copy) {
    if (!isDue(cost.kind == Cost::Copy ? kWeakSlack : 0))
      return false;
    issue(cost);
    cost.kind == Cost::Copy ? copy(op, lanes, cost) : copyInBulk(op, lanes, cost);
    return true;
  }

  Addresses addresses(warp, op, cost.resultCount, op->immediate);
  U64 first = addresses[std::countr_zero(lanes)];
  Space space = op->space == Space::Generic ? spaceOfGeneric(first) : op->space;
  bool isStrong = cost.semantics.scope != Scope::None;
  if ((isStrong || space == Space::Global) && !isDue(isStrong ? 0 : kWeakSlack))
    return false;
  if (!release(cost.semantics))
    return false;
  const AddressSpace::Allocation *allocation =
      space == Space::Global && (isStrong || around.hasPeers) ? warp.launch.memory.find(first)
                                                              : nullptr;
  bool isPeers = allocation && allocation->owner != &warp.launch.memory;
  if (isPeers && !crossLink(cost))
    return false;
  if (space == Space::Global && cost.kind == Cost::Load) {
    now = now.until(around.memory.roomInL1(warp.block.sm, now.cycle()));
    if (!isDue(kWeakSlack))
      return false;
  }
  hasReleased = hasCrossed = false;
  issue(cost);

  Instant result;
  U32 width = std::max<U32>(op->bytes, 1);
  if (cost.movesMatrices) {
    Mask rows = kAllLanes >> (kWarpSize - 8 * op->mode);
    result =
        accessShared(std::max<U32>(countWavefronts(addresses, rows, kMatrixRowBytes), op->mode));
  } else if (space == Space::Shared) {
    result = accessShared(cost.kind == Cost::Atomic ? std::popcount(lanes)
                                                    : countWavefronts(addresses, lanes, width));
  } else if (space != Space::Global) {
    result = accessShared((width + 3) / 4);
  } else if (isStrong && allocation && allocation->kind == AddressSpace::Kind::MappedHost) {
    result = now.until(now.cycle() + around.timing.cyclesOf(kHostNanoseconds), 1);
  } else {
    around.footprint.coalesce(addresses, lanes, width);
    result = isPeers ? accessPeer(cost) : accessGlobal(cost, std::popcount(lanes));
  }
  if (!cost.semantics.isReduction)
    scoreboard.setLoaded(cost, result);
  if (cost.semantics.acquires) {
    now = result;
    if (cost.semantics.scope >= Scope::Gpu)
      around.memory.acquire(warp.block.sm);
  }
  return true;
}

/// The fence that a releasing op starts with. The op itself must then wait for its turn again.
bool WarpClock::release(const Semantics &semantics) {
  if (!semantics.releases || std::exchange(hasReleased, true))
    return true;
  if (semantics.scope >= Scope::Gpu)
    now = now.until(around.memory.release(warp.block.sm, now.cycle(), semantics.scope), 1);
  else
    now = now + Cycle(around.timing.sharedCycles);
  pollingSince.reset();
  return isDue();
}

/// A signal must not be seen before it has arrived, so its warp stands still for the way there.
bool WarpClock::crossLink(const Cost &cost) {
  if (cost.kind == Cost::Load || cost.semantics.scope == Scope::None ||
      std::exchange(hasCrossed, true))
    return true;
  now = now.until(now.cycle() + around.timing.cyclesOf(around.timing.linkNanoseconds), 1);
  return isDue();
}

Instant WarpClock::accessPeer(const Cost &cost) {
  Instant passed = accessShared(around.footprint.lines.size());
  Cycle done = around.memory.accessPeer(requestFor(cost));
  pollingSince.reset();
  return cost.kind == Cost::Store ? passed : std::max(passed, now.until(done, 1));
}

Instant WarpClock::accessShared(U32 wavefronts) {
  Cycle last = dataPath.reserve(now.cycle(), std::max(wavefronts, 1u));
  if (last > now.cycle() + kDataPathQueue)
    now = now.until(last - kDataPathQueue);
  return now.until(last + Cycle(around.timing.sharedCycles));
}

MemorySystem::Request WarpClock::requestFor(const Cost &cost) {
  return {warp.block.sm, now.cycle(), around.footprint, cost};
}

Instant WarpClock::accessGlobal(const Cost &cost, U32 laneCount) {
  MemorySystem &memory = around.memory;
  MemorySystem::Request request = requestFor(cost);
  // L1 looks up one line a cycle.
  Instant passed = accessShared(around.footprint.lines.size());
  bool isStrong = cost.semantics.scope >= Scope::Gpu;
  if (cost.kind == Cost::Load || cost.kind == Cost::Prefetch) {
    auto [cycle, missedL1] = memory.load(request);
    Instant result = std::max(passed, now.until(cycle, missedL1 && !cost.semantics.isNonCoherent));
    if (isStrong)
      return poll(result);
    pollingSince.reset();
    return result;
  }
  pollingSince.reset();
  if (isStrong)
    for (const Footprint::Line &line : around.footprint.lines)
      memory.signals[line.number] = now;
  if (cost.kind == Cost::Atomic)
    return std::max(passed, now.until(memory.modify(request, laneCount), 1));
  memory.store(request);
  return passed;
}

/// A run of strong loads counts as one trip. If a signal ended it, the path goes on from there.
Instant WarpClock::poll(Instant result) {
  if (!pollingSince)
    pollingSince = now;
  auto signal = around.memory.signals.find(around.footprint.lines.front().number);
  bool isSignalled = signal != around.memory.signals.end() && signal->second > *pollingSince;
  return (isSignalled ? signal->second : *pollingSince).until(result.cycle(), 1);
}

void WarpClock::copy(const Op *op, Mask lanes, const Cost &cost) {
  Mask reading = 0;
  for (int lane : SetBits(lanes))
    reading |= Mask(warp.source(op->operands[4])[lane] != 0) << lane;
  around.footprint.coalesce({warp, op, 2, op->immediate}, reading, op->bytes);
  auto [cycle, missedL1] = around.memory.load(requestFor(cost));
  Addresses to(warp, op, 0, S32(warp.source(op->operands[5])[0]));
  accessShared(countWavefronts(to, lanes, op->bytes));
  copiesDone = std::max(copiesDone, now.until(cycle, missedL1));
}

/// `laterGroups` is 0 for all copies, and else one more than the groups that may stay in flight.
void WarpClock::awaitCopies(U64 laterGroups) {
  if (laterGroups == 0)
    now = std::max(now, copiesDone);
  for (; copyGroups.size() >= std::max<U64>(laterGroups, 1); copyGroups.pop_front())
    now = std::max(now, copyGroups.front());
}

Cycle WarpClock::loadBox(const Op *op, int lane, Cost cost) {
  TensorBox box = tensorBoxOf({&warp, op, lane});
  cost.caching.sectorsPerFetch = box.map.sectorsPerFetch;
  box.forEachPiece(
      [&](const TensorBox::Piece &piece) { around.footprint.add(piece.address, piece.bytes); });
  return std::max(around.memory.load(requestFor(cost)).cycle,
                  around.memory.passBox(now.cycle(), around.footprint.bytes));
}

void WarpClock::copyInBulk(const Op *op, Mask lanes, const Cost &cost) {
  int slot = cost.kind == Cost::BulkLoad ? kBulkFrom : kBulkTo;
  int sizeSlot = cost.kind == Cost::BulkPrefetch ? kBulkFrom : kBulkSize;
  for (int lane : SetBits(lanes)) {
    auto source = [&](int index) { return warp.source(op->operands[index])[lane]; };
    bool hasMap = op->mode != 0;
    around.footprint.clear();
    if (!hasMap)
      around.footprint.add(Addresses(warp, op, slot, S32(source(slot + 2)))[lane],
                           std::min(source(sizeSlot), kLargestBulk));
    Cycle extra = Cycle(around.timing.bulkCopyCycles);
    if (cost.kind == Cost::BulkStore) {
      around.memory.store(requestFor(cost));
      bulkStoresDone = around.memory.writesDone(warp.block.sm) + extra;
    } else if (Cycle done =
                   hasMap ? loadBox(op, lane, cost) : around.memory.load(requestFor(cost)).cycle;
               cost.kind == Cost::BulkLoad) {
      MbarrierClock &clock = noteUpdate(op, lane, kBulkMbarrier);
      clock.landing = std::max(clock.landing, done + extra);
    }
    now = now + kBulkIssueCycles;
  }
}

} // namespace mpk::vgpu
