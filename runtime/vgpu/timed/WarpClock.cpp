#include "runtime/vgpu/timed/WarpClock.h"

namespace mpk::vgpu {
namespace {

/// How far a warp may run in one go, and then again ahead of the others.
constexpr Cycle kLead = 2048;
static_assert(3 * kLead < Calendar::kSpan);

} // namespace

WarpClock::WarpClock(Warp &warp, U32 number, Instant start, Surroundings &around, SmUnits &units,
                     U32 partition, std::map<U32, MbarrierClock> &mbarriers)
    : warp(warp), number(number), now(start), around(around), ops(warp.launch.kernel.ops.data()),
      costs(warp.launch.kernel.costs.data()), partition(partition),
      units(units.partitions[partition]), dataPath(units.dataPath), mbarriers(mbarriers),
      scoreboard(warp.launch.kernel.rowCount + warp.launch.kernel.predicateCount) {}

MPK_INLINE bool WarpClock::admit(const Op *op, Mask lanes) {
  const Cost &cost = costs[op - ops];
  if (cost.kind == Cost::Free) {
    if (lanes)
      scoreboard.forward(cost);
  } else {
    if (cost.codeLine != codeLine) {
      now = now.until(around.code.fetch(warp.block.sm, partition, cost.codeLine, now.cycle(),
                                        cost.codeLine != codeLine + 1));
      codeLine = cost.codeLine;
    }
    now = std::max(now, scoreboard.await(cost));
    if (!isDue(kLead))
      return false;
    if (cost.isBranch)
      scoreboard.noteBranch();
    if (!lanes) {
      issue(cost);
      now = now + (1 + cost.stallCycles);
    } else if (cost.kind <= Cost::Control) {
      issue(cost);
      scoreboard.setResults(cost, now + (cost.latency + 1 - cost.issueSlots));
      now = now + (1 + cost.stallCycles + cost.takenCycles);
    } else if (!admitSlow(op, lanes, cost)) {
      return false;
    }
  }
  instructions += cost.isInstruction;
  return true;
}

void WarpClock::run() {
  due = std::clamp(around.agenda.nextCycle(), now.cycle(), now.cycle() + kLead);
  warp.runWhile([&](const Op *op, Mask lanes)
                    __attribute__((always_inline)) { return due != 0 && admit(op, lanes); });
  around.counts.warpInstructions += std::exchange(instructions, 0);
}

bool WarpClock::admitSlow(const Op *op, Mask lanes, const Cost &cost) {
  const Timing &timing = around.timing;
  switch (cost.kind) {
  case Cost::Tensor:
    issue(cost);
    scoreboard.setResults(cost, now + cost.latency);
    break;
  case Cost::Exchange:
    issue(cost);
    scoreboard.setResults(cost, accessShared(1));
    break;
  case Cost::CommitCopies:
    issue(cost);
    copyGroups.push_back(copiesDone);
    break;
  case Cost::AwaitCopies:
    awaitCopies(op->immediate);
    break;
  case Cost::AwaitBulkStores:
    now = std::max(now, now.until(bulkStoresDone));
    break;
  case Cost::Product:
    multiply(op, cost);
    break;
  case Cost::CommitProducts:
    if (!isDue())
      return false;
    issue(cost);
    productGroups.push_back(productsDone);
    // The warpgroup meets here, as at a barrier that takes no time.
    lastBarrier = now;
    due = 0;
    break;
  case Cost::AwaitProducts:
    issue(cost);
    awaitProducts(op->immediate);
    break;
  case Cost::ArriveAfterCopies:
  case Cost::UpdateMbarrier:
    if (!isDue())
      return false;
    issue(cost);
    for (int lane : SetBits(lanes))
      if (MbarrierClock &clock = noteUpdate(op, lane, cost.resultCount);
          cost.kind == Cost::ArriveAfterCopies)
        clock.landing = std::max(clock.landing, copiesDone.cycle());
    scoreboard.setResults(cost, accessShared(std::popcount(lanes)));
    break;
  case Cost::TestMbarrier:
  case Cost::TryMbarrier:
    if (!awaitMbarrier(op, lanes, cost))
      return false;
    break;
  case Cost::Barrier:
    if (!isDue())
      return false;
    issue(cost);
    lastBarrier = now + (cost.stallCycles + Cycle(timing.sharedCycles));
    pollingSince.reset();
    // Whoever this releases must be entered in the agenda before the warp goes on.
    due = 0;
    break;
  case Cost::Fence:
    if (!isDue() || !release(cost.semantics))
      return false;
    if (cost.semantics.acquires && cost.semantics.scope >= Scope::Gpu)
      around.memory.acquire(warp.block.sm);
    hasReleased = false;
    break;
  case Cost::Sleep:
    now = now + Cycle(warp.source(op->operands[0])[std::countr_zero(lanes)] *
                      timing.clockMegahertz / 1e3);
    break;
  case Cost::ReadCycles:
  case Cost::ReadNanoseconds:
    issue(cost);
    warp.clockReading = cost.kind == Cost::ReadCycles
                            ? now.cycle()
                            : U64(double(now.cycle()) * 1e3 / timing.clockMegahertz);
    scoreboard.setResults(cost, now + cost.latency);
    break;
  default:
    if (!access(op, lanes, cost))
      return false;
  }
  now = now + 1;
  return true;
}

} // namespace mpk::vgpu
