#ifndef MPK_RUNTIME_TASKS_SCHEDULEWRITER_H
#define MPK_RUNTIME_TASKS_SCHEDULEWRITER_H

#include "runtime/program/Program.h"

namespace mpk {

/// The form of step in which every task is active, in the format of docs/schedule-format.md.
std::string writeScheduleJson(const Program &program);

} // namespace mpk

#endif
