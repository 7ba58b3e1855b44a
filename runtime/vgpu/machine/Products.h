#ifndef MPK_RUNTIME_VGPU_MACHINE_PRODUCTS_H
#define MPK_RUNTIME_VGPU_MACHINE_PRODUCTS_H

#include "runtime/vgpu/Integers.h"

#include <vector>

namespace mpk::vgpu {

constexpr U32 kWarpgroupWarps = 4;

/// A warp's account of its `wgmma`. Their groups are numbered from 1.
struct Products {
  /// A PTX register that a `wgmma` may use.
  struct Register {
    /// The last groups that accumulate in it, and that read it as a part of A.
    U32 sumOf = 0;
    U32 factorOf = 0;
    /// How many fences a `wgmma` needs behind it, to follow the register's last ordinary write.
    U32 fencesNeeded = 0;
  };

  U32 openGroup() const { return committed + 1; }

  U32 fences = 0;
  U32 committed = 0;
  U32 awaited = 0;
  /// Of the open group's instructions and descriptors, on which a warpgroup's warps must agree.
  U64 digest = 0;
  std::vector<Register> registers;
};

/// What one instruction does with such registers, by their places in Products::registers.
struct RegisterUse {
  enum Kind : U8 { Ordinary, Move, Product };
  /// In a move, a source that is a constant.
  static constexpr U32 kConstant = ~U32(0);

  Kind kind;
  std::vector<U32> written = {};
  std::vector<U32> read = {};
};

} // namespace mpk::vgpu

#endif
