#ifndef MPK_RUNTIME_VGPU_VIRTUALDRIVER_H
#define MPK_RUNTIME_VGPU_VIRTUALDRIVER_H

#include "runtime/driver/Driver.h"

#include <cstdint>
#include <string>

namespace mpk::vgpu {

/// What a virtual GPU reports of itself, and enforces.
struct DeviceSpec {
  std::string name = "Virtual GPU";
  /// Compute capability, such as 90 for sm_90.
  int arch = 90;
  int smCount = 132;
  int maxSharedBytesPerBlock = 232448;
  uint64_t memoryBytes = uint64_t(80) << 30;
  bool hasWatchdog = false;

  bool operator==(const DeviceSpec &) const = default;
};

/// The driver table whose devices execute PTX on the CPU.
const Driver &virtualDriver();

/// The ordinal, in virtualDriver(), of a device with these properties. It is added on first use.
int deviceOrdinal(const DeviceSpec &spec);

} // namespace mpk::vgpu

#endif
