#ifndef MPK_RUNTIME_VGPU_TIMED_WARPCLOCK_H
#define MPK_RUNTIME_VGPU_TIMED_WARPCLOCK_H

#include "runtime/vgpu/decode/Isa.h"
#include "runtime/vgpu/machine/Block.h"
#include "runtime/vgpu/timed/Agenda.h"
#include "runtime/vgpu/timed/InstructionCaches.h"
#include "runtime/vgpu/timed/Scoreboard.h"

namespace mpk::vgpu {

class WarpClock;

/// What the warps of an SM compete for.
struct SmUnits {
  /// For each Cost::Unit. The place of NoUnit has the partition's issue slots.
  std::array<std::array<Calendar, Cost::kUnitCount>, kPartitions> partitions;
  /// Shared memory and L1.
  Calendar dataPath;
};

/// The time of a block's mbarrier.
struct MbarrierClock {
  /// Of the copies that it waits for.
  Cycle landing = 0;
  std::vector<WarpClock *> sleepers;
};

/// What all warps of a launch share.
struct Surroundings {
  const Timing &timing;
  MemorySystem &memory;
  InstructionCaches &code;
  Counts &counts;
  /// Shared with the launches on other GPUs, if there are any.
  Agenda &agenda;
  bool hasPeers;
  Footprint footprint = {};
};

/// Runs a warp and keeps its time. It issues in order, and waits for the registers that it reads.
/// It runs ahead of other warps until it needs something that they can change.
class WarpClock {
public:
  WarpClock(Warp &warp, U32 number, Instant start, Surroundings &around, SmUnits &units,
            U32 partition, std::map<U32, MbarrierClock> &mbarriers);

  /// Until the warp exits, has come to a barrier, or must let others catch up.
  void run();

  Warp &warp;
  /// In the agenda.
  const U32 number;
  /// When it can issue next.
  Instant now;
  Instant lastBarrier;

private:
  /// Each of these returns false, having only moved `now`, if the op's time has not come.
  bool admit(const Op *op, Mask lanes);
  bool admitSlow(const Op *op, Mask lanes, const Cost &cost);
  bool isDue(Cycle slack = 0) const { return now.cycle() <= due + slack; }

  // WarpMemoryTime.cpp
  bool access(const Op *op, Mask lanes, const Cost &cost);
  bool release(const Semantics &semantics);
  bool crossLink(const Cost &cost);
  Instant accessPeer(const Cost &cost);
  Instant accessShared(U32 wavefronts);
  Instant accessGlobal(const Cost &cost, U32 laneCount);
  Instant poll(Instant result);
  void copy(const Op *op, Mask lanes, const Cost &cost);
  void copyInBulk(const Op *op, Mask lanes, const Cost &cost);
  Cycle loadBox(const Op *op, int lane, Cost cost);
  void awaitCopies(U64 laterGroups);
  MemorySystem::Request requestFor(const Cost &cost);

  // WarpMbarrierTime.cpp
  MbarrierClock &noteUpdate(const Op *op, int lane, int slot);
  bool awaitMbarrier(const Op *op, Mask lanes, const Cost &cost);

  // WarpProductTime.cpp
  void multiply(const Op *op, const Cost &cost);
  void awaitProducts(U64 sparedGroups);

  MPK_INLINE void issue(const Cost &cost) {
    Cycle cycle = units[Cost::NoUnit].reserve(now.cycle(), cost.issueSlots);
    if (cost.unit != Cost::NoUnit)
      cycle = units[cost.unit].reserve(cycle, cost.unitCycles) + 1 - cost.unitCycles;
    now = now.until(cycle);
  }

  Surroundings &around;
  const Op *const ops;
  const Cost *const costs;
  const U32 partition;
  std::array<Calendar, Cost::kUnitCount> &units;
  Calendar &dataPath;
  std::map<U32, MbarrierClock> &mbarriers;
  Scoreboard scoreboard;
  /// No other warp acts before this cycle.
  Cycle due = 0;
  U64 instructions = 0;
  U32 codeLine = ~U32(0);

  /// The release that starts the next op is over.
  bool hasReleased = false;
  /// The next op, a strong write, has reached the other GPU.
  bool hasCrossed = false;
  Instant copiesDone;
  std::deque<Instant> copyGroups;
  Cycle bulkStoresDone = 0;
  /// Of the last `wgmma`: its work, and when a wait for it can end.
  Cycle productBegan = 0;
  Cycle productEnded = 0;
  Cycle productsDone = 0;
  std::deque<Cycle> productGroups;
  /// When the present run of strong loads began.
  std::optional<Instant> pollingSince;
  /// The mbarrier whose wait has just failed, and how long the present wait may last.
  std::optional<U32> failedMbarrier;
  std::optional<Cycle> deadline;
};

} // namespace mpk::vgpu

#endif
