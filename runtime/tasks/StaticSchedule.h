#ifndef MPK_RUNTIME_TASKS_STATICSCHEDULE_H
#define MPK_RUNTIME_TASKS_STATICSCHEDULE_H

#include "runtime/tasks/Operations.h"

namespace mpk {

/// Gives a safe schedule what the kernel needs beyond safety: a worker for each task, an offset for
/// each scratch buffer, a last task that follows all others, and the same in every form of step.
/// It only adds orderings, and changes nothing in a program that has all this. Throws Failure if
/// the schedule is not safe as it is given, since an added ordering could hide that.
void makeStatic(Program &program, const Operations &operations);

} // namespace mpk

#endif
