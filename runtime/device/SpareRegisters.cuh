#ifndef MPK_RUNTIME_DEVICE_SPAREREGISTERS_CUH
#define MPK_RUNTIME_DEVICE_SPAREREGISTERS_CUH

#include "runtime/device/Abi.h"
#include "runtime/device/PtxWarpgroups.cuh"

namespace mpk::device {

/// The ring's loaders are idle in a prompt's step, so on sm_90 they lend their registers to any of
/// its tasks that wants them. A barrier must come between any two of these calls in one warp.
template <bool Exist>
struct SpareRegisters {
  static MPK_DEVICE void lend() {
    if constexpr (Exist)
      ptx::lowerRegisters<kKept>();
  }
  static MPK_DEVICE void reclaim() {
    if constexpr (Exist)
      ptx::raiseRegisters<kRegistersBesideLoaders>();
  }
  static MPK_DEVICE void borrow() {
    if constexpr (Exist)
      ptx::raiseRegisters<kRegistersBesideLoaders + kBorrowed>();
  }
  static MPK_DEVICE void giveBack() {
    if constexpr (Exist)
      ptx::lowerRegisters<kRegistersBesideLoaders>();
  }

private:
  static constexpr U32 kKept = 32;
  static constexpr U32 kBorrowed = (kRegistersBesideLoaders - kKept) * kLoaderWarps / kWarps;
};

} // namespace mpk::device

#endif
