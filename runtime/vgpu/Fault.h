#ifndef MPK_RUNTIME_VGPU_FAULT_H
#define MPK_RUNTIME_VGPU_FAULT_H

#include "support/Error.h"

#include <cuda.h>

namespace mpk::vgpu {

/// What the driver's entry points turn into an error code and its description.
class Fault : public Failure {
public:
  template <typename... Args>
  Fault(CUresult code, fmt::format_string<Args...> format, Args &&...args)
      : Failure(format, std::forward<Args>(args)...), code(code) {}

  CUresult code;
};

template <typename... Args>
[[noreturn]] void refusePtx(int line, fmt::format_string<Args...> format, Args &&...args) {
  throw Fault(CUDA_ERROR_INVALID_PTX, "PTX line {}: {}", line,
              fmt::format(format, std::forward<Args>(args)...));
}

} // namespace mpk::vgpu

#endif
