#ifndef MPK_RUNTIME_VERIFY_DEADLOCK_H
#define MPK_RUNTIME_VERIFY_DEADLOCK_H

#include "runtime/verify/Replay.h"
#include "runtime/verify/Verifier.h"

namespace mpk::verify {

/// Says why some task never starts: a count that is too high, or a cycle of waits and queue places.
Finding explainDeadlock(const Schedule &schedule, Replay &replay);

} // namespace mpk::verify

#endif
