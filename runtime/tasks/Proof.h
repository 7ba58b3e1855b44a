#ifndef MPK_RUNTIME_TASKS_PROOF_H
#define MPK_RUNTIME_TASKS_PROOF_H

#include "runtime/tasks/Operations.h"
#include "runtime/verify/Verifier.h"

namespace mpk {

Schedule::Buffer skeletonOf(const Buffer &buffer);

/// The program's tasks and events, with no buffers and so no regions.
Schedule outlineOf(const Program &program);

/// The skeleton of a step whose last position is `lastPosition`, with the program's tasks, events
/// and buffers in their order. A task that is not active then touches nothing.
Schedule scheduleOf(const Program &program, const Operations &operations, int64_t lastPosition);

/// Verifies every form of step, and that the last task follows all others in each.
Finding verifyProgram(const Program &program, const Operations &operations);

/// Throws Failure, with the verifier's message, unless the finding is safe.
void requireSafe(const Finding &finding);

/// The gate before code generation and before a launch. Throws BadInput unless the program has its
/// workers, offsets and outputs, and Failure unless it is safe.
Operations proveRunnable(const Program &program);

} // namespace mpk

#endif
