#ifndef MPK_RUNTIME_HOST_TRACE_H
#define MPK_RUNTIME_HOST_TRACE_H

#include "runtime/device/Abi.h"

#include <cstdint>

namespace mpk {

/// One entry of a worker's queue in the latest step. A task with very many waits or signals has
/// several in a row.
struct TracedTask {
  uint32_t task;
  uint32_t worker;
  device::TaskTimes times;
};

} // namespace mpk

#endif
