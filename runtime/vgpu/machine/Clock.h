#ifndef MPK_RUNTIME_VGPU_MACHINE_CLOCK_H
#define MPK_RUNTIME_VGPU_MACHINE_CLOCK_H

#include "runtime/vgpu/Integers.h"

#include <atomic>
#include <mutex>

namespace mpk::vgpu {

/// The time that kernels read. It owes nothing to the wall clock: it creeps while anything works,
/// however slow the host, and leaps when everything only polls.
class Clock {
public:
  /// A thread that executes device work. The clock leaps only once every member has looked at all
  /// its work and found it waiting.
  class Member {
  public:
    explicit Member(Clock &clock);
    ~Member();
    Member(const Member &) = delete;
    Member &operator=(const Member &) = delete;

    void beginRound() { roundEra = clock.era; }
    void worked(U64 nanoseconds);
    /// Nothing but polling has happened here since beginRound().
    void idled();

  private:
    Clock &clock;
    U64 roundEra = 0;
    U64 idleEra = 0;
  };

  /// No two readings are equal.
  U64 read() { return ++nanoseconds; }

private:
  std::atomic<U64> nanoseconds = 0;
  /// Ends with any work and with any leap.
  std::atomic<U64> era = 1;

  std::mutex mutex;
  int members = 0;
  int idleMembers = 0;
  U64 countedEra = 0;
  U64 eraAfterLeap = 0;
  U64 leap = 0;
};

} // namespace mpk::vgpu

#endif
