#ifndef MPK_RUNTIME_HOST_DEVICE_H
#define MPK_RUNTIME_HOST_DEVICE_H

#include "runtime/driver/Driver.h"
#include "runtime/program/Target.h"
#include "runtime/vgpu/VirtualDriver.h"

namespace mpk {

/// A GPU that a driver reports. Looking at one makes no context.
struct Gpu {
  const Driver *driver = nullptr;
  CUdevice handle = 0;
  /// `cuda:N` or `virtual`.
  std::string label;
  /// The card's own name and figures.
  Target target;
  bool hasWatchdog = false;
  bool launchesCooperatively = false;
  /// A virtual GPU in checked mode.
  bool isChecked = false;
  /// A virtual GPU in timed mode: events and the kernel's clocks give modelled time.
  bool isTimed = false;

  /// Throws Failure, with the reason, if there is no driver or no GPU.
  static std::vector<Gpu> allCuda();
  static Gpu makeVirtual(const Target &target, std::optional<vgpu::Checking> checking = {},
                         bool hasWatchdog = false);
  static Gpu makeTimed(const Target &target);
};

/// A GPU's primary context and a stream of our own in it. The context is current only during a
/// call, so the caller's own is left alone.
class Device {
public:
  explicit Device(Gpu gpu);
  ~Device();
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;

  const Gpu &gpu() const { return described; }
  CUstream stream() const { return queue; }

  template <typename Function, typename... Arguments>
  CUresult attempt(Function Driver::*function, Arguments... arguments) const {
    const Driver &driver = *described.driver;
    if (CUresult result = driver.ctxPushCurrent(context); result != CUDA_SUCCESS)
      return result;
    CUresult result = (driver.*function)(arguments...);
    CUcontext popped = nullptr;
    CUresult restored = driver.ctxPopCurrent(&popped);
    return result != CUDA_SUCCESS ? result : restored;
  }

  /// Throws Failure, naming `action`.
  template <typename Function, typename... Arguments>
  void call(const char *action, Function Driver::*function, Arguments... arguments) const {
    described.driver->check(attempt(function, arguments...), action);
  }

  int64_t freeBytes() const;
  /// Whether the stream still has work. Throws Failure if that work failed.
  bool isBusy() const;
  void synchronise() const;

private:
  Gpu described;
  CUcontext context = nullptr;
  CUstream queue = nullptr;
};

} // namespace mpk

#endif
