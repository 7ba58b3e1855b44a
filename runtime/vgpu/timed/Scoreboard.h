#ifndef MPK_RUNTIME_VGPU_TIMED_SCOREBOARD_H
#define MPK_RUNTIME_VGPU_TIMED_SCOREBOARD_H

#include "runtime/vgpu/timed/Cost.h"
#include "runtime/vgpu/timed/Instant.h"

#include <algorithm>

namespace mpk::vgpu {

/// When each of a warp's registers can be read.
///
/// A warp has only six counters of pending loads, and ptxas gives one to all *carried* loads, which
/// are the global ones that outlast their basic block. So the first use of any waits for them all,
/// and a loop that loads a round ahead drains in every round.
class Scoreboard {
public:
  explicit Scoreboard(size_t registers) : readyAt(registers) {}

  /// When the op can read its sources and its guard.
  Instant await(const Cost &cost) {
    Instant ready = latestSource(cost);
    if (ready.cycle() >= kCarried)
      ready = awaitCarried(cost, ready.cycle() - kCarried);
    if (cost.isGuarded)
      ready = std::max(ready, readyAt[cost.registers[cost.registerCount - 1]] + kGuardCycles);
    return ready;
  }

  /// For an op that costs nothing: its results are as late as its sources.
  void forward(const Cost &cost) { setResults(cost, latestSource(cost)); }

  void setResults(const Cost &cost, Instant ready) {
    for (U32 index = 0; index < cost.resultCount; ++index)
      readyAt[cost.registers[index]] = ready;
  }

  void setLoaded(const Cost &cost, Instant ready) {
    loadsDone = std::max(loadsDone, ready);
    if (cost.isCarriedLoad) {
      carriedDone = std::max(carriedDone, ready);
      ready = Instant(kCarried + stretch);
    }
    setResults(cost, ready);
  }

  bool hasLoadsAfter(Instant now) const { return loadsDone > now; }

  void noteBranch() {
    doneBeforeStretch = carriedDone;
    ++stretch;
  }

private:
  /// A guard is read so much earlier in the pipeline than an operand.
  static constexpr Cycle kGuardCycles = 8;
  /// No clock gets so far. A carried load's register has this plus the load's stretch.
  static constexpr Cycle kCarried = Cycle(1) << 39;

  Instant latestSource(const Cost &cost) const {
    Instant latest;
    for (U32 index = cost.resultCount; index < cost.registerCount; ++index)
      latest = std::max(latest, readyAt[cost.registers[index]]);
    return latest;
  }

  /// ptxas puts the wait before the loads that the same stretch issues for a later one.
  Instant awaitCarried(const Cost &cost, U64 loadsStretch) {
    if (loadsStretch >= firstOpenStretch) {
      bool isThisStretch = loadsStretch == stretch;
      awaited = isThisStretch ? carriedDone : doneBeforeStretch;
      stretch += isThisStretch;
      doneBeforeStretch = awaited;
      firstOpenStretch = stretch;
    }
    for (U32 index = cost.resultCount; index < cost.registerCount; ++index)
      if (Instant &ready = readyAt[cost.registers[index]]; ready.cycle() >= kCarried)
        ready = awaited;
    return latestSource(cost);
  }

  std::vector<Instant> readyAt;
  /// Counts the runs of ops between two branches.
  U64 stretch = 0;
  /// The carried loads of earlier ones have been waited for, until `awaited`.
  U64 firstOpenStretch = 0;
  Instant awaited;
  Instant loadsDone;
  Instant carriedDone;
  Instant doneBeforeStretch;
};

} // namespace mpk::vgpu

#endif
