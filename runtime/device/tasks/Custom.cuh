#ifndef MPK_RUNTIME_DEVICE_TASKS_CUSTOM_CUH
#define MPK_RUNTIME_DEVICE_TASKS_CUSTOM_CUH

#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/CustomApi.cuh"

namespace mpk::device {

/// A user's function, on the granules of columns in tile 0 and the rows in tile 1. It is shown one
/// row at a time and nothing of the step, so a row's bits cannot depend on the others. Once it is
/// inlined, its argument dissolves into registers and constants.
template <typename Config>
struct CustomTask {
  static constexpr U32 kSharedBytes = Config::kSharedBytes;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    Range rows = context.rowsOfTile(1);
#pragma unroll 1
    for (U32 row = rows.begin; row < rows.end; ++row) {
      ptx::label(context.task.id | kHasWaited | (row % kMaxRows + 1) << kLabelRowShift);
      const CustomCall call = {task(context, row),
                               {weight<typename Config::Weight0>(context, 0),
                                weight<typename Config::Weight1>(context, 1),
                                weight<typename Config::Weight2>(context, 2),
                                weight<typename Config::Weight3>(context, 3)}};
      Config::call(&call);
      ptx::syncWarp();
      // The next row overwrites what this one shared.
      if constexpr (kSharedBytes != 0)
        ptx::syncBlock();
    }
    return true;
  }

  static MPK_DEVICE mpk_task task(const TaskContext &context, U32 row) {
    // The compiler cannot tell that this pointer is global, so it makes no `ld.global.nc` of a load
    // through it, even if the function says `__restrict__`.
    auto pointer = [&](U32 operand, U32 width) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return width != 0 ? reinterpret_cast<float *>(context.row(operand, row)) : nullptr;
    };
    Range granules = context.task.tile[0];
    return {pointer(Config::kOutput, Config::kWidth),
            {pointer(Config::kInput0, Config::kWidth0), pointer(Config::kInput1, Config::kWidth1),
             pointer(Config::kInput2, Config::kWidth2), pointer(Config::kInput3, Config::kWidth3)},
            kSharedBytes != 0 ? sharedMemory() : nullptr,
            Config::kWidth,
            {Config::kWidth0, Config::kWidth1, Config::kWidth2, Config::kWidth3},
            granules.begin * Config::kGranule,
            smaller(granules.end * Config::kGranule, Config::kWidth),
            context.thread,
            kThreads};
  }

  /// The last of the block's, so that a function that takes more than it declared faults, however
  /// much the kernel's other tasks need.
  static MPK_DEVICE void *sharedMemory() {
    extern MPK_SHARED Words<4> taskMemory[] __attribute__((aligned(128)));
    return &taskMemory[(ptx::dynamicSharedBytes() - kSharedBytes) / sizeof(Words<4>)];
  }

  template <typename Element>
  static MPK_DEVICE CustomWeight weight(const TaskContext &context, U32 index) {
    using Type = CustomWeight::Type;
    if constexpr (kPresent<Element>)
      return {context.address(Config::kWeight0 + index),
              context.task.stride[Config::kWeight0 + index],
              kSame<Element, F32>   ? Type::F32
              : kSame<Element, F16> ? Type::F16
                                    : Type::BF16};
    else
      return {};
  }
};

} // namespace mpk::device

#endif
