#ifndef MPK_RUNTIME_TASKS_STATICSCHEDULE_H
#define MPK_RUNTIME_TASKS_STATICSCHEDULE_H

#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// Gives a safe schedule what the kernel needs beyond safety: a worker for each task, a
/// last task that follows all others, and the same in every form of step.
/// It only adds orderings, and changes nothing in a plan that has all this. Throws Failure if
/// the schedule is not safe as it is given, since an added ordering could hide that.
/// `checked` is of `plan`.
void makeStatic(Plan &plan, const CheckedPlan &checked);

/// Gives each scratch buffer and inbox that has no offset bytes of its own.
void appendToArena(Program &program);

} // namespace mpk

#endif
