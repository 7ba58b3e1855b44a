#ifndef MPK_RUNTIME_VGPU_CHECK_SEMANTICS_H
#define MPK_RUNTIME_VGPU_CHECK_SEMANTICS_H

#include "runtime/vgpu/Integers.h"

#include <string_view>

namespace mpk::vgpu {

/// Weak accesses have none. Only System covers the host and other GPUs.
enum class Scope : U8 { None, Block, Gpu, System };

/// What an opcode means in the PTX memory model.
struct Semantics {
  Scope scope = Scope::None;
  bool acquires = false;
  bool releases = false;
  /// `ld.global.nc` or `ldu`, which are outside the model.
  bool isNonCoherent = false;
  /// `red`, whose read starts no acquire pattern.
  bool isReduction = false;
  bool isCompareAndSwap = false;

  static Semantics of(std::string_view opcode);
};

} // namespace mpk::vgpu

#endif
