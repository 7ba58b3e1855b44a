#ifndef MPK_COMPILER_CODEGEN_KERNELCOMPILER_H
#define MPK_COMPILER_CODEGEN_KERNELCOMPILER_H

#include "compiler/codegen/CudaSource.h"
#include "runtime/artifact/Artifact.h"

namespace mpk {

/// A function that is unfit for the kernel.
class BadCustomTask : public BadInput {
public:
  BadCustomTask(const CustomKind &custom, std::string_view reason)
      : BadInput("function '{}': {}", custom.function.name, reason), planIndex(custom.planIndex),
        operatorIndex(custom.operatorIndex) {}

  uint32_t planIndex;
  uint32_t operatorIndex;
};

/// PTX, and the cubin made from it. Throws Failure with the compiler's log, or BadInput if
/// custom functions are at fault: BadCustomTask where it can tell which.
Kernel compileKernel(const CudaSource &source, int64_t targetArch);

/// What a user should know of a kernel that the NVRTC in use has compiled.
std::vector<std::string> warningsOf(const Kernel &kernel);

/// The same artifact with a kernel that records the times of its tasks.
Artifact withTracing(Artifact artifact);

} // namespace mpk

#endif
