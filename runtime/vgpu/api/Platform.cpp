#include "runtime/vgpu/api/Platform.h"

#include <algorithm>

namespace mpk::vgpu {

thread_local Platform::Stack Platform::stack;

Platform::Device *Platform::Stack::top() const {
  if (depth == 0)
    throw Fault(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  return entries[depth - 1];
}

Platform &Platform::instance() {
  [[clang::no_destroy]] static Platform platform;
  return platform;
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
    retained.context = std::make_shared<Context>(retained.spec, ordinal);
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

Platform::Device &Platform::retainedDevice(CUcontext handle) {
  auto found = std::ranges::find(devices, reinterpret_cast<Device *>(handle),
                                 [](Device &candidate) { return &candidate; });
  if (found == devices.end() || !found->context)
    throw Fault(CUDA_ERROR_INVALID_CONTEXT, "that is not a retained context");
  return *found;
}

std::shared_ptr<Context> Platform::contextOf(CUcontext handle) {
  std::lock_guard lock(mutex);
  return retainedDevice(handle).context;
}

void Platform::push(CUcontext handle) {
  std::lock_guard lock(mutex);
  Device &pushed = retainedDevice(handle);
  if (stack.depth == stack.entries.size())
    throw Fault(CUDA_ERROR_OUT_OF_MEMORY, "this thread has pushed {} contexts", stack.depth);
  stack.entries[stack.depth++] = &pushed;
}

CUcontext Platform::pop() {
  auto *handle = reinterpret_cast<CUcontext>(stack.top());
  --stack.depth;
  return handle;
}

std::shared_ptr<Context> Platform::current() {
  std::lock_guard lock(mutex);
  const std::shared_ptr<Context> &context = stack.top()->context;
  if (!context)
    throw Fault(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  context->checkHealth();
  return context;
}

CUdevice Platform::currentDevice() {
  std::lock_guard lock(mutex);
  auto found =
      std::ranges::find(devices, stack.top(), [](Device &candidate) { return &candidate; });
  return static_cast<CUdevice>(found - devices.begin());
}

std::shared_ptr<Context> Platform::retainedContext(CUdevice ordinal) {
  std::lock_guard lock(mutex);
  std::shared_ptr<Context> context = device(ordinal).context;
  if (!context)
    throw Fault(CUDA_ERROR_INVALID_CONTEXT, "the context of device {} is not retained", ordinal);
  return context;
}

std::shared_ptr<Context> Platform::idleContext(CUdevice ordinal) {
  std::shared_ptr<Context> context = retainedContext(ordinal);
  context->synchronize();
  context->checkHealth();
  return context;
}

} // namespace mpk::vgpu
