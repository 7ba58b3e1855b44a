#ifndef MPK_RUNTIME_VGPU_MACHINE_MBARRIERS_H
#define MPK_RUNTIME_VGPU_MACHINE_MBARRIERS_H

#include "runtime/vgpu/machine/BulkCopy.h"

#include <deque>

namespace mpk::vgpu {

/// Every function throws Fault, naming `by`, where PTX leaves the outcome undefined.
class Mbarrier {
public:
  Mbarrier(const Issuer &by, U32 offset, U32 count);

  void arrive(const Issuer &by, U32 count);
  /// `cp.async.mbarrier.arrive`: the phase also waits for the thread's copies up to its warp's
  /// `arrival`. With `counts`, this is one of the phase's expected arrivals.
  void arriveAfterCopies(const Issuer &by, U32 arrival, bool counts);
  void expectBytes(const Issuer &by, U32 bytes);
  void completeBytes(const Issuer &by, U32 bytes);
  /// Whether the phase of this parity is the previous one. If not, and only bytes are missing, the
  /// copies land, for the next wait to see. So every wait for a copy fails at least once. Timed
  /// mode instead lands them when they are due.
  bool test(const Issuer &by, U32 parity);

  bool hasCopies() const { return !inFlight.empty() || !copyingWarps.empty(); }
  bool lacksOnlyCopies() const { return pendingArrivals == 0 && hasCopies(); }
  void landCopies();

  U32 phase() const { return completedPhases; }

  /// In the block's shared memory.
  const U32 offset;
  /// The copies that will signal it, oldest first.
  std::deque<BulkCopy> inFlight;

private:
  struct CopyingWarp {
    Issuer first;
    Mask lanes;
    U32 arrival;
  };

  void addBytes(const Issuer &by, S64 bytes);
  void advanceIfComplete(const Issuer &by);

  std::vector<CopyingWarp> copyingWarps;
  const U32 expectedArrivals;
  U32 pendingArrivals;
  S64 pendingBytes = 0;
  U32 completedPhases = 0;
  bool wasPreviousPhaseSeen = true;
};

/// A block's valid mbarriers, by their offsets in its shared memory.
class Mbarriers {
public:
  void initialize(const Issuer &by, U32 offset, U32 count);
  void invalidate(const Issuer &by, U32 offset);
  Mbarrier &at(const Issuer &by, U32 offset);
  /// For when the block ends.
  void requireNoCopies() const;

private:
  std::map<U32, Mbarrier> valid;
};

} // namespace mpk::vgpu

#endif
