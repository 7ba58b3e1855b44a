// These compile CUDA C++ that may include the device headers. They throw SourceError with the log.
// An architecture is what follows `sm_`, such as "90a".

#ifndef MPK_COMPILER_CODEGEN_NVRTC_H
#define MPK_COMPILER_CODEGEN_NVRTC_H

#include "compiler/codegen/DeviceCode.h"

namespace mpk {

DeviceCode compileCuda(const std::string &source, const std::string &arch);

/// LTO IR, for nvJitLink.
std::string compileCudaForLinking(const std::string &source, const std::string &arch);

} // namespace mpk

#endif
