#ifndef MPK_RUNTIME_VGPU_TIMED_MEMORYSYSTEM_H
#define MPK_RUNTIME_VGPU_TIMED_MEMORYSYSTEM_H

#include "runtime/vgpu/timed/Cache.h"
#include "runtime/vgpu/timed/Dram.h"
#include "runtime/vgpu/timed/Footprint.h"
#include "runtime/vgpu/timed/Resources.h"

#include <unordered_map>

namespace mpk::vgpu {

/// The time that global memory takes. Requests must come in the order of their cycles, give or take
/// a few. Each is answered at once with the cycle at which it ends.
class MemorySystem {
public:
  struct Request {
    U32 sm;
    Cycle cycle;
    const Footprint &footprint;
    const Cost &cost;
  };

  struct Loaded {
    Cycle cycle;
    bool missedL1;
  };

  MemorySystem(const Timing &timing, U32 smCount, Counts &counts);

  /// Empties every L1, which then has this size.
  void beginLaunch(U64 l1Bytes);

  /// A load into registers waits in L1, so it cannot start while that is full of others.
  Cycle roomInL1(U32 sm, Cycle cycle);
  Loaded load(const Request &request);
  /// When a tensor copy ends at the soonest, given those of all SMs before it.
  Cycle passBox(Cycle cycle, U32 bytes);
  void store(const Request &request);
  /// `updates` is how many lanes there are.
  Cycle modify(const Request &request, U32 updates);
  /// Any access to another GPU's memory, which goes past both GPUs' caches.
  Cycle accessPeer(const Request &request);
  /// A fence of the GPU's scope or the system's, which waits for the SM's earlier accesses.
  Cycle release(U32 sm, Cycle cycle, Scope scope);
  /// When a line of the kernel's code arrives. Warps ask far out of turn, so it delays nothing.
  Cycle fetchCode(U32 sm, U32 line, Cycle cycle);
  void acquire(U32 sm) {
    sms[sm].l1.invalidate();
    sms[sm].windowsInL1 = 0;
  }
  Cycle writesDone(U32 sm) const { return sms[sm].writesDone; }

  /// For each line, its last strong write of this launch.
  std::unordered_map<U64, Instant> signals;
  /// Read from DRAM since its owner last had the host drop patterned pages.
  U64 untrimmedBytes = 0;

private:
  struct Sm {
    Pipe inbound;
    Pipe outbound;
    Cache l1 = {};
    /// A bit for each window that may have lines there, modulo 64. It spares streams the search.
    U64 windowsInL1 = 0;
    InFlight waitingInL1 = {};
    Cycle lastReturn = 0;
    /// Polls aside.
    Cycle readsDone = 0;
    Cycle writesDone = 0;
    /// What that was at the last fence.
    Cycle flushed = 0;
  };

  /// Where a line lies, and where it is asked for from.
  struct Route {
    U64 place;
    Dram::Place inDram;
    U32 homeHalf;
    U32 ownHalf;
  };

  U64 placeOf(U64 line);
  Route routeTo(U64 place, U32 sm) const;
  Cycle crossingCycles(const Route &route) const {
    return route.homeHalf != route.ownHalf ? farCycles : 0;
  }
  Cycle serve(const Request &request, const Route &route, U8 sectors, U8 written, Cycle busyCycles);
  Cycle readNearest(const Request &request, const Route &route, U8 sectors);
  Cycle finish(const Request &request, Cycle served, Pipe &port, U32 bytes, Cycle latency);

  const Timing &timing;
  Counts &counts;
  std::vector<Sm> sms;
  U64 l1Capacity = 0;
  /// L2, in one piece or two. A half holds its own channels' lines, and copies of the other's.
  std::vector<Cache> halves;
  const Cycle farCycles;
  /// What a miss adds, and the time of a strong access, both in the nearer half.
  const Cycle missCycles;
  const Cycle strongCycles;
  Pipe l2Pipe;
  Pipe boxPipe;
  Dram dram;
  Pipe link;
  /// For each window of addresses, where it lies for the caches. Zero until it is first used.
  std::vector<U32> placesOfWindows;
  U32 usedWindows = 0;
};

} // namespace mpk::vgpu

#endif
