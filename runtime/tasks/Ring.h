#ifndef MPK_RUNTIME_TASKS_RING_H
#define MPK_RUNTIME_TASKS_RING_H

#include "runtime/device/RingLayout.h"
#include "runtime/tasks/Arguments.h"
#include "runtime/tasks/Matrix.h"

namespace mpk {

/// A kernel has at most one.
using device::RingLayout;

/// The base of the description of a kind that can take its weights from the ring. Its device type
/// then declares a TileStream.
struct RingArguments : Arguments {
  using Arguments::Arguments;
  OptionalParameter<int64_t> ringSlots = optional("ring_slots", between(2, device::kMaxRingSlots));
  OptionalParameter<int64_t> ringInFlight =
      optional("ring_in_flight", between(1, device::kMaxRingSlots - 1));
  OptionalParameter<int64_t> ringSegment =
      optional("ring_segment", powerOfTwo(device::kQuadBytes, 4096));

  /// Throws BadInput unless the three agree, and a slot can hold a k-step for each of `slices`.
  std::optional<RingLayout> checkedRing(const Program &program, const Operator &op,
                                        const MatrixFormat &format, int64_t slices) const;
};

/// Those that RingArguments reads.
std::map<std::string, Parameter> parametersOf(const std::optional<RingLayout> &ring);

std::string ringTypeName(const std::optional<RingLayout> &ring);

} // namespace mpk

#endif
