#ifndef MPK_RUNTIME_VGPU_TIMED_MEMORYSYSTEM_H
#define MPK_RUNTIME_VGPU_TIMED_MEMORYSYSTEM_H

#include "runtime/vgpu/timed/Cache.h"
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
  void store(const Request &request);
  /// `updates` is how many lanes there are.
  Cycle modify(const Request &request, U32 updates);
  /// Any access to another GPU's memory, which goes past both GPUs' caches.
  Cycle accessPeer(const Request &request);
  /// A fence of the GPU's scope or the system's, which waits for the SM's earlier writes.
  Cycle release(U32 sm, Cycle cycle, Scope scope);
  void acquire(U32 sm) { sms[sm].l1.invalidate(); }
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
    InFlight waitingInL1 = {};
    Cycle writesDone = 0;
  };

  U64 placeOf(U64 line);
  Cycle serve(const Request &request, U64 place, U8 sectors, U8 written, Cycle busyCycles);
  Cycle finish(const Request &request, Cycle served, Pipe &port, U32 bytes, double latency);
  Cycle queueCycles(Cycle cycle);

  const Timing &timing;
  Counts &counts;
  std::vector<Sm> sms;
  U64 l1Capacity = 0;
  Cache l2;
  Pipe l2Pipe;
  Pipe dram;
  Pipe link;
  InFlight fromDram;
  /// For each window of addresses, where it lies for the caches. Zero until it is first used.
  std::vector<U32> placesOfWindows;
  U32 usedWindows = 0;
};

} // namespace mpk::vgpu

#endif
