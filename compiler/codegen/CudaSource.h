#ifndef MPK_COMPILER_CODEGEN_CUDASOURCE_H
#define MPK_COMPILER_CODEGEN_CUDASOURCE_H

#include "compiler/codegen/CustomSource.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

struct CudaSource {
  std::string text;
  /// As Kernel has them.
  std::vector<std::vector<uint32_t>> kinds;
  std::vector<CustomKind> customKinds;
  /// It has `wgmma`, and so must be compiled for sm_90a.
  bool usesWarpgroups = false;
};

/// One instance of a task template for each distinct kind, and the switch between them. Apart
/// from custom functions, only numbers and the device library's own names appear in it.
CudaSource generateCuda(const CheckedProgram &checked);

} // namespace mpk

#endif
