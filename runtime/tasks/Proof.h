#ifndef MPK_RUNTIME_TASKS_PROOF_H
#define MPK_RUNTIME_TASKS_PROOF_H

#include "runtime/tasks/CheckedProgram.h"
#include "runtime/verify/Verifier.h"

namespace mpk {

Schedule::Buffer skeletonOf(const Buffer &buffer);

/// The plan's tasks and events, with no buffers and so no regions.
Schedule outlineOf(const Program &program, const Plan &plan);

/// The skeleton of a step whose last position is `lastPosition`, with the plan's tasks and events
/// and the program's buffers in their order. A task that is not active then touches nothing.
Schedule scheduleOf(const CheckedPlan &checked, int64_t lastPosition);

/// Verifies every form of step, and that the last task follows all others in each.
Finding verifyPlan(const CheckedPlan &checked);
/// The first finding of any plan that is not safe.
Finding verifyProgram(const CheckedProgram &checked);

/// Throws Failure, with the verifier's message, unless the finding is safe.
void requireSafe(const Finding &finding);

/// The gate before code generation and before a launch. Throws BadInput unless the program has its
/// workers, offsets and outputs, and Failure unless it is safe.
CheckedProgram proveRunnable(const Program &program);

} // namespace mpk

#endif
