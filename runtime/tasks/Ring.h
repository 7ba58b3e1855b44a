#ifndef MPK_RUNTIME_TASKS_RING_H
#define MPK_RUNTIME_TASKS_RING_H

#include "runtime/device/Abi.h"

#include <cstdint>
#include <fmt/format.h>
#include <optional>

namespace mpk {

constexpr int64_t kMaxRingSlots = 24;

/// The ring of weights, as Ring.cuh lays it out and in that file's words. A kernel has at most one.
struct RingLayout {
  int64_t slots;
  int64_t segmentBytes;
  int64_t inFlight;

  bool operator==(const RingLayout &) const = default;

  int64_t slotBytes() const { return 16 * (segmentBytes + device::kRingPaddingBytes); }
  int64_t sharedBytes() const { return device::kRingControlBytes + slots * slotBytes(); }
};

inline std::string ringTypeName(const std::optional<RingLayout> &ring) {
  return ring ? fmt::format("device::Ring<{}, {}, {}>", ring->slots, ring->segmentBytes,
                            ring->inFlight)
              : "NoRing";
}

} // namespace mpk

#endif
