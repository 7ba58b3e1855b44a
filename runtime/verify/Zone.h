#ifndef MPK_RUNTIME_VERIFY_ZONE_H
#define MPK_RUNTIME_VERIFY_ZONE_H

#include "runtime/verify/Schedule.h"

#include <compare>

namespace mpk::verify {

/// Of the distinct footprints in one zone, together. It bounds the memory of the race check.
constexpr int64_t kMaxPiecesPerZone = 1 << 24;

/// The addresses of a region: `pieces` ranges of `size` bytes with gaps between them.
struct Footprint {
  int64_t begin = 0;
  int64_t size = 0;
  int64_t pieces = 1;
  int64_t stride = 0;

  int64_t end() const { return begin + (pieces - 1) * stride + size; }
  auto operator<=>(const Footprint &) const = default;
};

struct Access {
  uint32_t task = 0;
  uint32_t buffer = 0;
  uint32_t footprint = 0;
  /// Its place among the zone's accesses as listed, where a task's reads come before its writes.
  uint32_t listed = 0;
  bool writes = false;
};

/// Memory that shares no address with any other: one buffer, or scratch buffers that are linked by
/// overlaps in the arena. Each zone is checked alone.
struct Zone {
  uint32_t firstBuffer = 0;
  /// Distinct, so that layers laid over one another are mapped once. An output's first footprint is
  /// the whole buffer.
  std::vector<Footprint> footprints;
  std::vector<Access> accesses;

  int64_t pieces() const;
};

/// The zones of a well-formed schedule. Inputs, weights and state that no task writes can neither
/// race nor be uninitialized, and have none.
std::vector<Zone> findZones(const Schedule &schedule);

} // namespace mpk::verify

#endif
