#ifndef MPK_RUNTIME_VGPU_API_CALLS_H
#define MPK_RUNTIME_VGPU_API_CALLS_H

#include "runtime/vgpu/api/Platform.h"

// The driver's entry points are written as functions that throw Fault.

namespace mpk::vgpu {

void addDeviceCalls(Driver &driver);
void addEventCalls(Driver &driver);
void addLaunchCalls(Driver &driver);
void addMemoryCalls(Driver &driver);
void addPeerCalls(Driver &driver);
void addTensorMapCalls(Driver &driver);

/// Keeps the description for the calling thread's next cuGetErrorString, and returns the code.
CUresult report(const Fault &fault);

template <auto Body>
struct EntryPoint;

template <typename Result, typename... Args, Result (*Body)(Args...)>
struct EntryPoint<Body> {
  static CUresult call(Args... args) {
    try {
      if constexpr (std::is_void_v<Result>) {
        Body(args...);
        return CUDA_SUCCESS;
      } else {
        return Body(args...);
      }
    } catch (const Fault &fault) {
      return report(fault);
    } catch (const std::bad_alloc &) {
      return report(Fault(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory"));
    } catch (const std::exception &error) {
      return report(Fault(CUDA_ERROR_UNKNOWN, "the virtual GPU failed: {}", error.what()));
    }
  }
};

template <auto Body>
constexpr auto kEntry = &EntryPoint<Body>::call;

template <typename T>
T *nonNull(T *pointer) {
  if (!pointer)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
  return pointer;
}

inline std::shared_ptr<Context> currentContext() { return Platform::instance().current(); }

} // namespace mpk::vgpu

#endif
