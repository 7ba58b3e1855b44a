#ifndef MPK_RUNTIME_VGPU_TIMED_AGENDA_H
#define MPK_RUNTIME_VGPU_TIMED_AGENDA_H

#include "runtime/vgpu/timed/Instant.h"

#include <optional>
#include <queue>

namespace mpk::vgpu {

/// When each numbered warp runs next. Of two at one cycle, the lower number is first.
class Agenda {
public:
  /// Replaces the warp's entry, if it has one.
  void enter(U32 warp, Cycle cycle) {
    if (warp >= current.size())
      current.resize(warp + 1, kNone);
    current[warp] = cycle << kWarpBits | warp;
    entries.push(current[warp]);
  }

  std::optional<U32> takeNext() {
    while (!entries.empty()) {
      U64 entry = entries.top();
      entries.pop();
      U32 warp = entry & ((1 << kWarpBits) - 1);
      if (current[warp] == entry) {
        current[warp] = kNone;
        return warp;
      }
    }
    return std::nullopt;
  }

  /// No entry is earlier.
  Cycle nextCycle() const { return (entries.empty() ? kNone : entries.top()) >> kWarpBits; }

private:
  static constexpr int kWarpBits = 24;
  static constexpr U64 kNone = ~U64(0);

  std::priority_queue<U64, std::vector<U64>, std::greater<>> entries;
  std::vector<U64> current;
};

} // namespace mpk::vgpu

#endif
