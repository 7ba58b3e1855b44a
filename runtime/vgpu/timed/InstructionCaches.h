#ifndef MPK_RUNTIME_VGPU_TIMED_INSTRUCTIONCACHES_H
#define MPK_RUNTIME_VGPU_TIMED_INSTRUCTIONCACHES_H

#include "runtime/vgpu/timed/MemorySystem.h"

namespace mpk::vgpu {

/// The way of code from L2 to a warp: through a cache for each group of SMs, one for each SM, and
/// one for each of its partitions. Those of the groups stay warm while one kernel is launched
/// again.
class InstructionCaches {
public:
  InstructionCaches(const Timing &timing, MemorySystem &memory, U32 smCount)
      : timing(timing), memory(memory), smCount(smCount) {}

  void beginLaunch(const Kernel &kernel);

  /// When a warp that comes to `line` can go on. Code that follows a line is fetched ahead, so
  /// a miss is felt mostly after a jump.
  Cycle fetch(U32 sm, U32 partition, U32 line, Cycle now, bool jumps) {
    Level &nearest = ofPartitions[sm * kPartitions + partition];
    return nearest.holds(line) ? nearest.arrival(line, now)
                               : fetchFromSm(sm, nearest, line, now, jumps);
  }

private:
  /// It drops the line that came first.
  class Level {
  public:
    Level(U32 codeLines, U64 bytes)
        : capacity(bytes / kLineBytes), fills(capacity), lines(codeLines) {}

    bool holds(U32 line) const { return fills - lines[line].fill < capacity; }
    void fill(U32 line, Cycle now, Cycle arrival) { lines[line] = {++fills, now, arrival}; }
    void clear() { fills += capacity; }
    /// A warp that lags behind the one that missed waits no longer than that did.
    Cycle arrival(U32 line, Cycle now) const {
      const Line &held = lines[line];
      return std::max(now, held.arrival - (held.asked - std::min(held.asked, now)));
    }

  private:
    struct Line {
      U64 fill = 0;
      Cycle asked = 0;
      Cycle arrival = 0;
    };

    U64 capacity;
    U64 fills;
    std::vector<Line> lines;
  };

  Cycle fetchFromSm(U32 sm, Level &nearest, U32 line, Cycle now, bool jumps);
  Cycle fetchFromGroup(U32 sm, U32 line, Cycle now);

  const Timing &timing;
  MemorySystem &memory;
  const U32 smCount;
  std::optional<U64> heldKernel;
  U32 codeLines = 0;
  std::vector<Level> ofGroups;
  std::vector<Level> ofSms;
  std::vector<Level> ofPartitions;
};

} // namespace mpk::vgpu

#endif
