#ifndef MPK_RUNTIME_DEVICE_TASKS_NORM_CUH
#define MPK_RUNTIME_DEVICE_TASKS_NORM_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/Operands.h"

namespace mpk::device {

/// An RMS norm that fused into no other task. Each group of kGroupWidth columns is normalised
/// alone; tile 0 is a range of groups and tile 1 a range of rows.
template <typename Config>
struct NormTask : NormOperands {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    Range groups = context.task.tile[0];
    Range rows = context.task.tile[1];
    U32 endRow = smaller(rows.end, context.step().rowCount);
#pragma unroll 1
    for (U32 row = rows.begin + context.warp(); row < endRow; row += kWarps)
#pragma unroll 1
      for (U32 group = groups.begin; group < groups.end; ++group)
        normalise(context, row, group * Config::kGroupWidth);
    return true;
  }

  static MPK_DEVICE void normalise(const TaskContext &context, U32 row, U32 firstColumn) {
    U64 input = context.row(kInput, row);
    float squares = 0;
#pragma unroll 4
    for (U32 i = context.lane(); i < Config::kGroupWidth; i += kWarpSize) {
      float x = loadElement<F32>(input, firstColumn + i);
      squares = ptx::fma(x, x, squares);
    }
    float scale = inverseRms(warpSum(squares), Config::kGroupWidth, Config::kEpsilon);
#pragma unroll 4
    for (U32 i = context.lane(); i < Config::kGroupWidth; i += kWarpSize) {
      float weight = loadElement<typename Config::Weight>(context.address(kWeight), i);
      storeElement<F32>(context.row(kOutput, row), firstColumn + i,
                        loadElement<F32>(input, firstColumn + i) * scale * weight);
    }
  }
};

} // namespace mpk::device

#endif
