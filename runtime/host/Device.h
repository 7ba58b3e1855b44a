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
  /// `cuda:N`, `virtual` or `virtual:N`.
  std::string label;
  /// The card's own name and figures.
  Target target;
  bool hasWatchdog = false;
  bool launchesCooperatively = false;
  /// A virtual GPU in checked mode.
  bool isChecked = false;
  /// A virtual GPU in timed mode: events and the kernel's clocks give modelled time.
  bool isTimed = false;
  /// What a virtual GPU was made from.
  vgpu::DeviceSpec spec = {};

  bool isSameAs(const Gpu &other) const { return driver == other.driver && handle == other.handle; }
  bool isVirtual() const { return driver == &vgpu::virtualDriver(); }

  /// Throws Failure, with the reason, if there is no driver or no GPU.
  static std::vector<Gpu> allCuda();
  /// Without those that are too old. Throws Failure if that leaves none.
  static std::vector<Gpu> usableCuda();
  /// Those of `cuda` or `cuda:N[,N...]`, or nothing for another name.
  static std::optional<std::vector<Gpu>> named(std::string_view name);
  static Gpu ofContext(CUcontext context);
  static Gpu makeVirtual(const Target &target, std::optional<vgpu::Checking> checking = {},
                         bool hasWatchdog = false);
  static Gpu makeTimed(const Target &target);
  /// For a virtual GPU: the one of its kind with this number. Its own is 0.
  Gpu sibling(int64_t number) const;
  /// So many of those, from 0 on. Throws Failure unless they can work together.
  std::vector<Gpu> withSiblings(int64_t count) const;
};

/// Throws Failure unless each of the GPUs can reach the others' memory, with atomics, and BadInput
/// if one is there twice.
void requirePeers(std::span<const Gpu> gpus);

/// That of the first usable GPU, or else the default.
Target presentTarget();

/// A context and a stream of our own in it. The context is current only during a call, so the
/// caller's own is left alone.
class Device {
public:
  /// Without a context, which must outlive it, it takes the GPU's primary one.
  explicit Device(Gpu gpu, CUcontext given = nullptr);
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
    // Otherwise a graph that another thread is capturing would forbid waits and allocations here.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.exchangeCaptureMode(&mode);
    CUresult result = (driver.*function)(arguments...);
    driver.exchangeCaptureMode(&mode);
    CUcontext popped = nullptr;
    CUresult restored = driver.ctxPopCurrent(&popped);
    return result != CUDA_SUCCESS ? result : restored;
  }

  /// Throws Failure, naming `action`.
  template <typename Function, typename... Arguments>
  void call(const char *action, Function Driver::*function, Arguments... arguments) const {
    described.driver->check(attempt(function, arguments...), action);
  }

  /// Lets kernels reach the other's memory.
  void reach(const Device &peer) const;
  int64_t freeBytes() const;
  /// Whether the stream still has work. Throws Failure if that work failed.
  bool isBusy() const;
  void synchronise() const;
  /// Copies have landed when they return.
  void write(uint64_t address, const void *source, size_t size) const;
  void read(uint64_t address, void *destination, size_t size) const;

private:
  Gpu described;
  bool isPrimary;
  CUcontext context;
  CUstream queue = nullptr;
};

} // namespace mpk

#endif
