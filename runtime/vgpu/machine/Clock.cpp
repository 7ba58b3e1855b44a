#include "runtime/vgpu/machine/Clock.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

// Leaps start small, because a short task between two waits can look like polling.
constexpr U64 kFirstLeap = 100;
constexpr U64 kLongestLeap = 10'000'000;

} // namespace

Clock::Member::Member(Clock &clock) : clock(clock) {
  std::lock_guard lock(clock.mutex);
  ++clock.members;
}

Clock::Member::~Member() {
  std::lock_guard lock(clock.mutex);
  --clock.members;
  ++clock.era;
}

void Clock::Member::worked(U64 nanoseconds) {
  clock.nanoseconds += nanoseconds;
  ++clock.era;
}

void Clock::Member::idled() {
  std::lock_guard lock(clock.mutex);
  if (clock.era != roundEra || idleEra == roundEra)
    return;
  idleEra = roundEra;
  if (clock.countedEra != roundEra) {
    clock.countedEra = roundEra;
    clock.idleMembers = 0;
  }
  if (++clock.idleMembers < clock.members)
    return;
  clock.leap = clock.eraAfterLeap == roundEra ? std::min(2 * clock.leap, kLongestLeap) : kFirstLeap;
  clock.nanoseconds += clock.leap;
  clock.eraAfterLeap = ++clock.era;
}

} // namespace mpk::vgpu
