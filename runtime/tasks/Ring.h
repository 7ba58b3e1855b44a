#ifndef MPK_RUNTIME_TASKS_RING_H
#define MPK_RUNTIME_TASKS_RING_H

#include "runtime/device/RingLayout.h"
#include "runtime/tasks/Arguments.h"
#include "runtime/tasks/Matrix.h"

namespace mpk {

/// A kernel has at most one.
using device::RingLayout;

/// The parameters of a kind that can take its weights from the ring. Its device type then declares
/// a TileStream.
struct RingParameters {
  OptionalParameter<int64_t> slots;
  OptionalParameter<int64_t> inFlight;
  OptionalParameter<int64_t> segment;

  /// Throws BadInput unless the three agree, and a slot can hold a k-step for each of `slices`.
  std::optional<RingLayout> checked(const Program &program, const Operator &op,
                                    const MatrixFormat &format, int64_t slices) const;
};

/// Adds them to a description.
template <typename Base>
struct WithRing : Base {
  using Base::Base;
  RingParameters ringParameters = {
      this->optional("ring_slots", Base::between(2, device::kMaxRingSlots)),
      this->optional("ring_in_flight", Base::between(1, device::kMaxRingSlots - 1)),
      this->optional("ring_segment", Base::powerOfTwo(device::kQuadBytes, 4096))};
};

/// Those that WithRing reads.
std::map<std::string, Parameter> parametersOf(const std::optional<RingLayout> &ring);

std::string ringTypeName(const std::optional<RingLayout> &ring);

} // namespace mpk

#endif
