#ifndef MPK_RUNTIME_DEVICE_TASKS_POINTWISE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_POINTWISE_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// output = activation(input) * factor + addend, for the columns of tile 0, where that fused into
/// no other task.
template <typename Config>
struct PointwiseTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    Range columns = context.task.tile[0];
#pragma unroll 1
    for (U32 row = context.warp(); row < context.rowCount<Config>(); row += kWarps) {
      U32 source = context.inputRow<Config>(row);
#pragma unroll 2
      for (U32 column = columns.begin + context.lane(); column < columns.end; column += kWarpSize) {
        float value = Config::Activation::apply(
            loadElement<F32>(context.row(Config::kInput, source), column));
        if constexpr (Config::kHasFactor)
          value *= loadElement<F32>(context.row(Config::kFactor, source), column);
        if constexpr (Config::kHasAddend)
          value += loadElement<F32>(context.row(Config::kAddend, source), column);
        storeElement<F32>(context.outputRow<Config>(Config::kOutput, row), column, value);
      }
    }
    return true;
  }
};

} // namespace mpk::device

#endif
