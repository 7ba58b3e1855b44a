#ifndef MPK_RUNTIME_DEVICE_SPAREREGISTERS_CUH
#define MPK_RUNTIME_DEVICE_SPAREREGISTERS_CUH

#include "runtime/device/Abi.h"
#include "runtime/device/PtxWarpgroups.cuh"

namespace mpk::device {

/// On sm_90, the ring's loaders give the registers that they never need to the tasks. They are idle
/// in a prompt's step, and then lend more to any of its tasks that wants them. A barrier must come
/// between any two of these calls in one warp.
template <bool Exist>
struct SpareRegisters {
  // For the loaders.
  static MPK_DEVICE void give() { lowerTo<kLoading>(); }
  static MPK_DEVICE void lend() { lowerTo<kIdle>(); }
  static MPK_DEVICE void reclaim() { raiseTo<kLoading>(); }

  // For the other warps.
  static MPK_DEVICE void take() { raiseTo<besideLoaders(kLoading)>(); }
  static MPK_DEVICE void borrow() { raiseTo<besideLoaders(kIdle)>(); }
  static MPK_DEVICE void giveBack() { lowerTo<besideLoaders(kLoading)>(); }

private:
  static constexpr U32 kLoading = 64;
  static constexpr U32 kIdle = 32;

  static MPK_DEVICE constexpr U32 besideLoaders(U32 theirs) {
    return kRegistersBesideLoaders + (kRegistersBesideLoaders - theirs) * kLoaderWarps / kWarps;
  }

  template <U32 Count>
  static MPK_DEVICE void lowerTo() {
    if constexpr (Exist)
      ptx::lowerRegisters<Count>();
  }
  template <U32 Count>
  static MPK_DEVICE void raiseTo() {
    if constexpr (Exist)
      ptx::raiseRegisters<Count>();
  }
};

} // namespace mpk::device

#endif
