#ifndef MPK_RUNTIME_DEVICE_TASKS_END_CUH
#define MPK_RUNTIME_DEVICE_TASKS_END_CUH

#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// The last task of a network, which only follows all others.
template <typename Config>
struct EndTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) { return context.awaitInputs(); }
};

} // namespace mpk::device

#endif
