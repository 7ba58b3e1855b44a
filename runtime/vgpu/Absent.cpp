// Takes the virtual GPU's place in a build without it. No device can be made, so only the first
// two are ever called.

#include "runtime/vgpu/VirtualDriver.h"
#include "support/Error.h"

namespace mpk::vgpu {
namespace {

[[noreturn]] void refuse() {
  throw BadInput("this library was built without the virtual GPU; use the device 'cuda', or build "
                 "it with clang 22 and -DMPK_VIRTUAL_GPU=ON");
}

} // namespace

const Driver &virtualDriver() {
  static const Driver driver;
  return driver;
}

int deviceOrdinal(const DeviceSpec &) { refuse(); }
// NOLINTNEXTLINE(performance-unnecessary-value-param): as it is declared.
void setMonitor(CUfunction, std::shared_ptr<const Monitor>) { refuse(); }
std::shared_ptr<void> borrow(CUdevice, void *, uint64_t) { refuse(); }
Counts takeCounts(CUdevice) { refuse(); }
void fillWithPattern(CUdevice, CUdeviceptr, uint64_t, std::span<const std::byte>) { refuse(); }

} // namespace mpk::vgpu
