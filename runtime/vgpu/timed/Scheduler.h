#ifndef MPK_RUNTIME_VGPU_TIMED_SCHEDULER_H
#define MPK_RUNTIME_VGPU_TIMED_SCHEDULER_H

#include "runtime/vgpu/decode/ControlFlow.h"

namespace mpk::vgpu {

/// Reorders the ops of each basic block, and their costs, much as ptxas does: global loads first,
/// and independent work into the shadow of latencies, while the registers last.
void scheduleOps(Draft &draft, const ControlFlow &flow, std::vector<Cost> &costs,
                 int registersPerThread);

} // namespace mpk::vgpu

#endif
