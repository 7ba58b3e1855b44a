#ifndef MPK_RUNTIME_VGPU_TIMED_INSTANT_H
#define MPK_RUNTIME_VGPU_TIMED_INSTANT_H

#include "runtime/vgpu/Integers.h"

#include <compare>

namespace mpk::vgpu {

using Cycle = U64;

/// A cycle, with the number of round trips on the path that led to it. The later of two instants
/// brings its own number along, so that of a kernel's end is the critical path's.
class Instant {
public:
  Instant() = default;
  explicit Instant(Cycle cycle, U64 trips = 0) : bits((cycle << kTripBits) + trips) {}

  Cycle cycle() const { return bits >> kTripBits; }
  U64 trips() const { return bits & ((U64(1) << kTripBits) - 1); }

  /// The same path, gone on to `later`.
  Instant until(Cycle later, U64 moreTrips = 0) const {
    return Instant(later, trips() + moreTrips);
  }
  Instant operator+(Cycle cycles) const { return until(cycle() + cycles); }
  auto operator<=>(const Instant &) const = default;

private:
  static constexpr int kTripBits = 24;

  U64 bits = 0;
};

} // namespace mpk::vgpu

#endif
