// What a user's function sees: docs/custom-tasks.md. Stored graphs are compiled against it, and
// NVVM IR depends on its layout, so members may only be added to the end of mpk_task.

#ifndef MPK_RUNTIME_DEVICE_TASKS_CUSTOMAPI_CUH
#define MPK_RUNTIME_DEVICE_TASKS_CUSTOMAPI_CUH

#include "runtime/device/Elements.cuh"

// Not `inline`: the linker must find these for NVVM IR.
#ifdef __CUDACC_RTC__
#define MPK_CUSTOM_API extern "C" __device__
#else
#define MPK_CUSTOM_API extern "C" MPK_DEVICE
#endif

// NOLINTBEGIN(readability-identifier-naming): these are C names.
struct mpk_task {
  float *output;
  const float *inputs[4];
  void *shared;
  unsigned width;
  unsigned input_widths[4];
  unsigned begin;
  unsigned end;
  unsigned thread;
  unsigned threads;
};
// NOLINTEND(readability-identifier-naming)

namespace mpk::device {

struct CustomWeight {
  enum class Type : U32 { F32, F16, BF16 };

  U64 address;
  U32 stride;
  Type type;
};

/// What each mpk_task is a part of. How weights are stored is hidden, so that it can change.
struct CustomCall : mpk_task {
  CustomWeight weights[4];
};

} // namespace mpk::device

MPK_CUSTOM_API float mpk_weight(const mpk_task *task, unsigned index, unsigned row,
                                unsigned column) {
  using namespace mpk::device;
  const CustomWeight &weight = static_cast<const CustomCall *>(task)->weights[index];
  U64 elements = weight.address + U64(row) * weight.stride;
  if (weight.type == CustomWeight::Type::F32)
    return loadElement<F32>(elements, column);
  return weight.type == CustomWeight::Type::F16 ? loadElement<F16>(elements, column)
                                                : loadElement<BF16>(elements, column);
}

/// `__syncthreads` would also wait for the warps that load weights, which never come.
MPK_CUSTOM_API void mpk_sync() {
  mpk::device::ptx::syncWarp();
  mpk::device::ptx::syncBlock();
}

#endif
