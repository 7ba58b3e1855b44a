#ifndef MPK_RUNTIME_VGPU_API_DEVICE_H
#define MPK_RUNTIME_VGPU_API_DEVICE_H

#include "runtime/vgpu/VirtualDriver.h"

#include <optional>

namespace mpk::vgpu {

constexpr int kDriverVersion = 13000;
/// Such a driver runs the cubin of any NVRTC 13, so the PTX that stands for it must load too.
constexpr int kPtxVersion = 99;

constexpr int kMaxThreadsPerBlock = 1024;
constexpr int kMaxBlockDepth = 64;
constexpr int kMaxGridHeight = 65535;
constexpr int kRegistersPerSm = 65536;
constexpr int kSharedBytesWithoutOptIn = 48 << 10;
constexpr int kReservedSharedBytesPerBlock = 1024;

/// What one SM holds at once.
struct SmLimits {
  explicit SmLimits(const DeviceSpec &spec);

  int threads;
  int blocks;
  int sharedBytes;
};

/// Nothing for an attribute that the virtual GPU does not model.
std::optional<int> deviceAttribute(const DeviceSpec &spec, CUdevice_attribute attribute);

} // namespace mpk::vgpu

#endif
