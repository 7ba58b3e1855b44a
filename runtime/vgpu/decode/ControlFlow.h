#ifndef MPK_RUNTIME_VGPU_DECODE_CONTROLFLOW_H
#define MPK_RUNTIME_VGPU_DECODE_CONTROLFLOW_H

#include "runtime/vgpu/decode/Draft.h"

namespace mpk::vgpu {

struct BasicBlock {
  /// Indices of ops, the end excluded.
  size_t begin = 0;
  size_t end = 0;
  std::vector<int> predecessors;
  std::vector<int> successors;
};

struct ControlFlow {
  explicit ControlFlow(const Draft &draft);

  std::vector<BasicBlock> blocks;
  /// The reachable blocks. Each loop is contiguous, and only an edge that closes one leads back.
  std::vector<int> order;
};

} // namespace mpk::vgpu

#endif
