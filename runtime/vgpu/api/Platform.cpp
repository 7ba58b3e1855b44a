#include "runtime/vgpu/api/Platform.h"

#include <algorithm>

namespace mpk::vgpu {

thread_local std::vector<Platform::Device *> Platform::stack;

Platform &Platform::instance() {
  // Never destroyed: a process may exit while kernels run.
  static auto *platform = new Platform;
  return *platform;
}

int Platform::ordinalOf(const DeviceSpec &spec) {
  std::lock_guard lock(mutex);
  size_t ordinal = std::ranges::find(devices, spec, &Device::spec) - devices.begin();
  if (ordinal == devices.size())
    devices.push_back({spec, 0, nullptr});
  return int(ordinal);
}

int Platform::deviceCount() {
  std::lock_guard lock(mutex);
  return int(devices.size());
}

Platform::Device &Platform::device(CUdevice ordinal) {
  if (size_t(ordinal) >= devices.size())
    throw Fault(CUDA_ERROR_INVALID_DEVICE, "there is no device {} among {}", ordinal,
                devices.size());
  return devices[ordinal];
}

const DeviceSpec &Platform::spec(CUdevice ordinal) {
  std::lock_guard lock(mutex);
  return device(ordinal).spec;
}

CUcontext Platform::retain(CUdevice ordinal) {
  std::lock_guard lock(mutex);
  Device &retained = device(ordinal);
  if (!retained.context)
    retained.context = std::make_shared<Context>(retained.spec);
  ++retained.retentions;
  return reinterpret_cast<CUcontext>(&retained);
}

void Platform::release(CUdevice ordinal) {
  // Destroyed after the lock, since that waits for threads.
  std::shared_ptr<Context> last;
  std::lock_guard lock(mutex);
  Device &released = device(ordinal);
  if (released.retentions == 0)
    throw Fault(CUDA_ERROR_INVALID_CONTEXT, "the context of device {} is not retained", ordinal);
  if (--released.retentions == 0)
    last = std::move(released.context);
}

void Platform::push(CUcontext handle) {
  std::lock_guard lock(mutex);
  for (Device &candidate : devices)
    if (&candidate == reinterpret_cast<Device *>(handle) && candidate.context)
      return stack.push_back(&candidate);
  throw Fault(CUDA_ERROR_INVALID_CONTEXT, "that is not a retained context");
}

CUcontext Platform::pop() {
  if (stack.empty())
    throw Fault(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  auto *handle = reinterpret_cast<CUcontext>(stack.back());
  stack.pop_back();
  return handle;
}

std::shared_ptr<Context> Platform::current() {
  std::lock_guard lock(mutex);
  if (stack.empty())
    throw Fault(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  const std::shared_ptr<Context> &context = stack.back()->context;
  if (!context)
    throw Fault(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  context->checkHealth();
  return context;
}

} // namespace mpk::vgpu
