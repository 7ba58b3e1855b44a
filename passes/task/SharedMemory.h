// How a block's shared memory is divided between the ring of weights and the tasks.

#ifndef MPK_PASSES_TASK_SHAREDMEMORY_H
#define MPK_PASSES_TASK_SHAREDMEMORY_H

#include "runtime/program/CompileOptions.h"
#include "runtime/tasks/Ring.h"

namespace mpk {

/// None for direct loads, or where the target has no room for enough slots.
std::optional<RingLayout> tuneRing(const CompileOptions &options);

/// What a task may use beside that ring.
int64_t taskSharedBudget(const CompileOptions &options);

} // namespace mpk

#endif
