#ifndef MPK_RUNTIME_HOST_QUEUES_H
#define MPK_RUNTIME_HOST_QUEUES_H

#include "runtime/artifact/Artifact.h"
#include "runtime/host/Placement.h"
#include "runtime/tasks/Operations.h"

namespace mpk {

/// The workers' queues as the kernel reads them.
struct Queues {
  std::vector<device::TaskDescriptor> descriptors;
  /// Worker w owns descriptors starts[w] to starts[w + 1].
  std::vector<uint32_t> starts;
  /// As LaunchParams has them.
  std::vector<uint32_t> ranks = {};
  uint32_t rankCount = 0;
  /// One for each event, then one for each team that claims its work.
  uint32_t counterCount = 0;
};

/// `placements` has one for each buffer. A task with more waits or signals than a descriptor holds
/// gets relay entries before or after it. So do waits that must hold while their task is idle.
Queues linkQueues(const Artifact &artifact, const Operations &operations,
                  std::span<const Placement> placements, int64_t gpu = 0);

} // namespace mpk

#endif
