#ifndef MPK_RUNTIME_TASKS_EXPERTS_H
#define MPK_RUNTIME_TASKS_EXPERTS_H

#include "runtime/device/tasks/ExpertsLayout.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

using device::ExpertsLayout;

constexpr int64_t kMostTopK = 16;

/// The least of `weight`'s bytes that `op` reads in a step: of experts, those of one row.
int64_t activeBytes(const Operator &op, const Buffer &weight);

/// For each task, whether the one before it in its worker's queue is sure to leave the routing that
/// it needs in shared memory. Its weights can then be loaded before its inputs have come.
std::vector<bool> findReusedRoutings(const CheckedPlan &checked);

/// For a table that a prompt's task takes indices from. Throws BadInput unless an operator of
/// `kind` writes it, in the role that the reader gives it or as its output, for the same routing.
void requireRoutingFrom(std::string_view kind, const Operand &table, const Plan &plan,
                        const BufferUsers &users, int64_t experts, int64_t topK);

} // namespace mpk

#endif
