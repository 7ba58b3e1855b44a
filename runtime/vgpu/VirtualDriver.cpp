#include "runtime/vgpu/VirtualDriver.h"

#include "runtime/vgpu/api/Calls.h"

namespace mpk::vgpu {

const Driver &virtualDriver() {
  static const Driver driver = [] {
    Driver table;
    addDeviceCalls(table);
    addEventCalls(table);
    addLaunchCalls(table);
    addMemoryCalls(table);
    addPeerCalls(table);
    addTensorMapCalls(table);
    return table;
  }();
  return driver;
}

int deviceOrdinal(const DeviceSpec &spec) {
  if (spec.smCount <= 0 || spec.maxSharedBytesPerBlock < kSharedBytesWithoutOptIn)
    throw BadInput(
        "a virtual GPU with {} SMs and {} bytes of shared memory per block is too small; "
        "it needs 1 and {}",
        spec.smCount, spec.maxSharedBytesPerBlock, kSharedBytesWithoutOptIn);
  if (spec.checking && spec.timing)
    throw BadInput("a virtual GPU is checked or timed, not both");
  return Platform::instance().ordinalOf(spec);
}

Counts takeCounts(CUdevice device) {
  std::shared_ptr<Context> context = Platform::instance().idleContext(device);
  if (!context->timed)
    throw Failure("virtual GPU {} is not timed, so it keeps no counts", device);
  return context->timed->takeCounts();
}

} // namespace mpk::vgpu
