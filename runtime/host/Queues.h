#ifndef MPK_RUNTIME_HOST_QUEUES_H
#define MPK_RUNTIME_HOST_QUEUES_H

#include "runtime/artifact/Artifact.h"
#include "runtime/host/Placement.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// The workers' queues as the kernel reads them.
struct Queues {
  std::vector<device::TaskDescriptor> descriptors;
  std::vector<device::WorkerEntry> workers;
  uint32_t closingWorker = 0;
  /// The workers that have tasks.
  uint32_t rankCount = 0;
  /// The signals that each counter gets from this GPU in a step of its plan. After the counters of
  /// the program's Numbering come those for work stealing.
  std::vector<uint32_t> signalsPerStep = {};
};

/// `placements` and `tensorMaps` have one for each buffer. A task with more waits or signals than a
/// descriptor holds gets relay entries before or after it. So do waits that must hold while their
/// task is idle.
///
/// Every worker that reads a step must precede its end, and one worker ends all steps. So a worker
/// that has tasks only in other plans, or has a plan's last task but is not the closing worker,
/// signals that plan's join counter, and the closing worker waits for that last of all. Relays that
/// do so count as part of the plan's last task.
Queues linkQueues(const Artifact &artifact, const CheckedProgram &checked,
                  std::span<const Placement> placements, int64_t gpu = 0,
                  std::span<const uint64_t> tensorMaps = {});

} // namespace mpk

#endif
