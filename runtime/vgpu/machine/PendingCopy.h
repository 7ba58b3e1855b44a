#ifndef MPK_RUNTIME_VGPU_MACHINE_PENDINGCOPY_H
#define MPK_RUNTIME_VGPU_MACHINE_PENDINGCOPY_H

#include "runtime/vgpu/Integers.h"

#include <cstddef>

namespace mpk::vgpu {

class Checker;

/// One lane's `cp.async` that has not landed.
struct PendingCopy {
  std::byte *to;
  const std::byte *from;
  U32 flip;
  U32 group;
  U8 bytes;
  U8 sourceBytes;
  U8 lane;
  /// The checker's.
  U32 ticket = 0;
  /// Which of its warp's `cp.async.mbarrier.arrive` first followed it, from 1, and on what.
  U32 arrival = 0;
  U32 mbarrier = 0;

  /// `checker` may be null.
  void land(Checker *checker) const;
};

} // namespace mpk::vgpu

#endif
