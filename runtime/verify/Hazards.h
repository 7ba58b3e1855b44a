#ifndef MPK_RUNTIME_VERIFY_HAZARDS_H
#define MPK_RUNTIME_VERIFY_HAZARDS_H

#include "runtime/verify/Precedence.h"
#include "runtime/verify/Verifier.h"
#include "runtime/verify/WriterMap.h"

namespace mpk::verify {

/// A race or an uninitialized read in one zone.
struct Hazard {
  Verdict verdict;
  const Zone *zone;
  /// Null when the step ends with part of an output unwritten.
  const Access *access;
  /// The write that `access` races with, or that it would read through another buffer. Null when
  /// nothing wrote the addresses.
  const Access *write;
  AddressRange addresses;
};

/// A race whose earlier task is in the current batch of `precedence`, or else an uninitialized
/// read. The zone's accesses must be in the order of some execution.
///
/// Precedence is transitive, so it is enough that each access follows the write before it and that
/// each read precedes the write after it. One sweep forwards and one backwards check these, and
/// neither needs a list of readers.
std::optional<Hazard> findHazard(const Schedule &schedule, const Zone &zone,
                                 const Precedence &precedence);

} // namespace mpk::verify

#endif
