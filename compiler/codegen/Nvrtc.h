// These compile CUDA C++ that may include the device headers. They throw SourceError with the log.

#ifndef MPK_COMPILER_CODEGEN_NVRTC_H
#define MPK_COMPILER_CODEGEN_NVRTC_H

#include "compiler/codegen/DeviceCode.h"

namespace mpk {

DeviceCode compileCuda(const std::string &source, int64_t arch);

/// LTO IR, for nvJitLink.
std::string compileCudaForLinking(const std::string &source, int64_t arch);

} // namespace mpk

#endif
