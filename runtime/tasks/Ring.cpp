#include "runtime/tasks/Ring.h"

namespace mpk {

std::optional<RingLayout> RingParameters::checked(const Program &program, const Operator &op,
                                                  const MatrixFormat &format,
                                                  int64_t slices) const {
  if (!slots) {
    for (const auto &other : {segment, inFlight})
      if (other)
        throw BadInput("this {} has no use for a parameter '{}'", op.kind, other.name);
    return std::nullopt;
  }
  RingLayout ring{.slots = uint32_t(*slots),
                  .segmentBytes = uint32_t(segment.needed()),
                  .inFlight = uint32_t(inFlight.needed())};
  if (program.options.stridedWeights)
    throw BadInput("a ring cannot take strided weights");
  if (ring.inFlight >= ring.slots)
    throw BadInput("'ring_in_flight' must be 1 to {}, found {}", ring.slots - 1, ring.inFlight);
  if (int64_t least = slices * device::kQuadBytes; ring.segmentBytes < least)
    throw BadInput("'ring_segment' must be at least {}, found {}", least, ring.segmentBytes);
  if (format.stepsInSlot(ring) < slices)
    throw BadInput("a ring takes only weights whose rows are whole steps of {} bytes, which need "
                   "no widening, and of which a slot holds a step for each slice",
                   device::kQuadBytes);
  return ring;
}

std::map<std::string, Parameter> parametersOf(const std::optional<RingLayout> &ring) {
  if (!ring)
    return {};
  return {{"ring_slots", ring->slots},
          {"ring_segment", ring->segmentBytes},
          {"ring_in_flight", ring->inFlight}};
}

std::string ringTypeName(const std::optional<RingLayout> &ring) {
  return ring ? fmt::format("device::Ring<{}, {}, {}>", ring->slots, ring->segmentBytes,
                            ring->inFlight)
              : "NoRing";
}

} // namespace mpk
