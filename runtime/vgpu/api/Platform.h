#ifndef MPK_RUNTIME_VGPU_API_PLATFORM_H
#define MPK_RUNTIME_VGPU_API_PLATFORM_H

#include "runtime/vgpu/api/Context.h"
#include "runtime/vgpu/api/Meeting.h"
#include "runtime/vgpu/machine/Clock.h"

namespace mpk::vgpu {

/// The state behind the driver's table: devices, and each thread's stack of contexts.
///
/// No static or thread-local state of the virtual GPU is ever destroyed. Kernels may still run
/// while a process exits, and the application's own destructors may call the driver.
class Platform {
public:
  static Platform &instance();

  int ordinalOf(const DeviceSpec &spec);
  int deviceCount();
  const DeviceSpec &spec(CUdevice ordinal);

  CUcontext retain(CUdevice ordinal);
  void release(CUdevice ordinal);
  void push(CUcontext handle);
  CUcontext pop();
  /// Throws Fault if the thread has no context, or that has had a fault.
  std::shared_ptr<Context> current();
  CUdevice currentDevice();
  /// These throw Fault if it is not retained.
  std::shared_ptr<Context> contextOf(CUcontext handle);
  std::shared_ptr<Context> retainedContext(CUdevice ordinal);
  /// The same after the device's work. Throws Fault if it has had a fault.
  std::shared_ptr<Context> idleContext(CUdevice ordinal);

  /// One for all devices, since a kernel may wait for another device's.
  Clock clock;
  Meeting meeting;

private:
  struct Device {
    DeviceSpec spec;
    int retentions = 0;
    std::shared_ptr<Context> context;
  };

  /// A context's handle is the address of its device.
  struct Stack {
    Device *top() const;

    std::array<Device *, 256> entries;
    size_t depth;
  };

  Device &device(CUdevice ordinal);
  Device &retainedDevice(CUcontext handle);

  static thread_local Stack stack;
  std::mutex mutex;
  std::deque<Device> devices;
};

} // namespace mpk::vgpu

#endif
