#ifndef MPK_RUNTIME_HOST_TRACE_H
#define MPK_RUNTIME_HOST_TRACE_H

#include "runtime/device/Abi.h"

#include <cstdint>
#include <vector>

namespace mpk {

/// One entry of a worker's queue. A task with very many waits or signals has several in a row.
struct TracedTask {
  uint32_t task;
  uint32_t worker;
  device::TaskTimes times;
};

/// The latest step on one GPU, queue by queue.
struct Trace {
  uint32_t plan = 0;
  std::vector<TracedTask> tasks;
};

} // namespace mpk

#endif
