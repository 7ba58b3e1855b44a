#ifndef MPK_RUNTIME_VGPU_DECODE_REGISTERALLOCATOR_H
#define MPK_RUNTIME_VGPU_DECODE_REGISTERALLOCATOR_H

#include "runtime/vgpu/decode/ControlFlow.h"

namespace mpk::vgpu {

struct RegisterAssignment {
  /// The row or predicate of each virtual register.
  std::vector<int> numbers;
  int rowCount = kSpareOperands;
  int predicateCount = 1 + kSpareOperands;
};

/// Lets virtual registers that are never live together share a place. Ops must have their ranks.
RegisterAssignment allocateRegisters(const Draft &draft, const ControlFlow &flow);

} // namespace mpk::vgpu

#endif
