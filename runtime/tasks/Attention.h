#ifndef MPK_RUNTIME_TASKS_ATTENTION_H
#define MPK_RUNTIME_TASKS_ATTENTION_H

#include "runtime/device/tasks/AttentionLayout.h"
#include "runtime/program/Program.h"

namespace mpk {

constexpr int64_t kMaxSplits = 32;

using device::AttentionLayout;

/// Those that the last row of a sequence of this length attends to.
int64_t seenPositions(const Operator &attention, int64_t length);

} // namespace mpk

#endif
