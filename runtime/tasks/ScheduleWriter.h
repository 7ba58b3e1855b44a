#ifndef MPK_RUNTIME_TASKS_SCHEDULEWRITER_H
#define MPK_RUNTIME_TASKS_SCHEDULEWRITER_H

#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// The form of step in which every task is active. It stands for the others too: a task that may be
/// idle also reads what it would then pass on unchanged.
Schedule publishedSchedule(const CheckedPlan &checked);

/// That schedule of the main plan, in the format of docs/schedule-format.md.
std::string writeScheduleJson(const Program &program);

/// The same without what only the kinds of task know: regions, and the buffers outside the arena.
std::string writeScheduleOutline(const Program &program);

} // namespace mpk

#endif
