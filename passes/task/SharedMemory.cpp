#include "passes/task/SharedMemory.h"

#include "runtime/tasks/CheckedProgram.h"
#include "runtime/tasks/Linear.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

constexpr int64_t kRingKib = 144;
constexpr int64_t kSegmentBytes = 1024;
/// Enough to keep memory busy. Any more only makes each synchronisation wait longer.
constexpr int64_t kInFlightNanoseconds = 1300;
constexpr int64_t kFewestInFlightBytes = 32 << 10;

/// Shared memory comes out of L1, which holds direct loads in flight.
constexpr int64_t kMostTaskBytes = 128 << 10;

/// Enough for the smallest layout of any task.
int64_t fewestTaskBytes(const CompileOptions &options, const RingLayout &ring) {
  constexpr int64_t kAttentionBytes = 44 << 10;
  constexpr int64_t kSumsAndScalesBytes = 24 << 10;
  // The linear task stages at least a slot's columns, for its fewest wide rows.
  LinearLayout linear = {};
  linear.rows = 2 * device::kRowTile;
  linear.operandBytes = bytesOf(ElementType::BF16);
  linear.chunkDepth = ring.segmentBytes / linear.operandBytes;
  int64_t terms = options.precise ? 3 : 1;
  return std::max(kAttentionBytes, terms * linear.termBytes() + kSumsAndScalesBytes);
}

/// Only a large ring that bulk copies fill has been seen to pay on a card.
int64_t defaultRingKib(const Target &target) {
  return target.arch >= 90 && target.sharedBytes >= (kRingKib + 64) << 10 ? kRingKib : 0;
}

int64_t inFlightBytes(const CompileOptions &options) {
  if (std::optional<int64_t> kib = options.tuning.find("ring_in_flight_kib"))
    return *kib << 10;
  const Target &target = options.target;
  return std::max(kFewestInFlightBytes,
                  target.gigabytesPerSecond * kInFlightNanoseconds / target.smCount);
}

} // namespace

std::optional<RingLayout> tuneRing(const CompileOptions &options) {
  // Copies into the ring need whole, aligned rows.
  if (options.stridedWeights)
    return std::nullopt;
  const Tuning &tuning = options.tuning;
  RingLayout ring{.slots = 0,
                  .segmentBytes = uint32_t(tuning.find("ring_segment").value_or(kSegmentBytes)),
                  .inFlight = 0};
  int64_t bytes = std::min(tuning.find("ring_kib").value_or(defaultRingKib(options.target)) << 10,
                           taskSharedLimit(options.target) - fewestTaskBytes(options, ring));
  int64_t slots =
      std::min<int64_t>((bytes - ring.sharedBytes()) / ring.slotBytes(), device::kMaxRingSlots);
  int64_t inFlight =
      std::min(divideUp(inFlightBytes(options), device::kTileRows * ring.segmentBytes), slots - 2);
  if (inFlight <= 0)
    return std::nullopt;
  ring.slots = slots;
  ring.inFlight = inFlight;
  return ring;
}

int64_t taskSharedBudget(const CompileOptions &options) {
  std::optional<RingLayout> ring = tuneRing(options);
  return std::min(kMostTaskBytes,
                  taskSharedLimit(options.target) - (ring ? ring->sharedBytes() : 0));
}

} // namespace mpk
