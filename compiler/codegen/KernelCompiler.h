#ifndef MPK_COMPILER_CODEGEN_KERNELCOMPILER_H
#define MPK_COMPILER_CODEGEN_KERNELCOMPILER_H

#include "compiler/codegen/CudaSource.h"
#include "runtime/artifact/Artifact.h"

namespace mpk {

/// PTX and cubin from one run of NVRTC. Throws Failure with its log.
Kernel compileKernel(const CudaSource &source, int64_t arch);

/// The same artifact with a kernel that records the times of its tasks.
Artifact withTracing(Artifact artifact);

} // namespace mpk

#endif
