#ifndef MPK_RUNTIME_DEVICE_TASKS_POSITIONS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_POSITIONS_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// output[row] = the row's position, which float32 holds exactly.
template <typename Config>
struct PositionsTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
#pragma unroll 1
    for (U32 row = context.thread; row < context.step().rowCount; row += kThreads)
      storeElement<F32>(context.row(Config::kOutput, row), 0,
                        float(positionOfRow(context.step(), row)));
    return true;
  }
};

} // namespace mpk::device

#endif
