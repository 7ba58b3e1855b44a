#ifndef MPK_RUNTIME_TASKS_ATTENTION_H
#define MPK_RUNTIME_TASKS_ATTENTION_H

#include "runtime/device/tasks/AttentionLayout.h"
#include "runtime/tasks/Arguments.h"

namespace mpk {

constexpr int64_t kMaxSplits = 32;

using device::AttentionLayout;

// These throw BadInput.
void checkCachePair(const Operand &keys, const Operand &values);
void checkRotary(const Operand &table, int64_t headSize, int64_t positions);

/// Those that the last row of a sequence of this length attends to.
int64_t seenPositions(const Operator &attention, int64_t length);

/// For each cache group, of which there is at least one: the most positions that a row reads of its
/// caches, or 0 for all. It follows from the operators, so no program can understate it.
std::vector<int64_t> cacheWindowsOf(const Program &program);

/// The most pages that one position sees through a window.
int64_t pagesOfWindow(const Program &program, int64_t window);

} // namespace mpk

#endif
