#ifndef MPK_RUNTIME_VGPU_VIRTUALDRIVER_H
#define MPK_RUNTIME_VGPU_VIRTUALDRIVER_H

#include "runtime/driver/Driver.h"
#include "runtime/vgpu/Timing.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace mpk::vgpu {

/// Checked mode: see docs/sanitizer.md.
struct Checking {
  /// Decides the interleaving.
  uint64_t seed = 0;

  bool operator==(const Checking &) const = default;
};

/// What a kernel's owner knows of it, for checked mode. A warp's *label* is the last value that it
/// moved into a register named `vgpu_label`, and all ones before that.
class Monitor {
public:
  virtual ~Monitor() = default;

  /// Whether a warp with this label may make this access to global memory.
  virtual bool permits(uint32_t label, uint64_t address, uint32_t bytes, bool writes) const = 0;
  /// Whether permits() refuses every write to the buffer here, so that copies need no history.
  virtual bool isConstant(uint64_t /*address*/) const { return false; }
  virtual std::string nameOfLabel(uint32_t label) const = 0;
  /// Empty if it is not known.
  virtual std::string nameOfAddress(uint64_t address, uint32_t label) const = 0;
};

/// What a device can do with the memory of another that can do as much.
enum class PeerSupport { None, Access, Atomics };

/// What a virtual GPU reports of itself, and enforces.
struct DeviceSpec {
  std::string name = "Virtual GPU";
  /// Compute capability, such as 90 for sm_90.
  int arch = 90;
  int smCount = 132;
  int maxSharedBytesPerBlock = 232448;
  uint64_t memoryBytes = uint64_t(80) << 30;
  bool hasWatchdog = false;
  std::optional<Checking> checking = {};
  /// Timed mode, which excludes checked mode.
  std::optional<Timing> timing = {};
  PeerSupport peers = PeerSupport::Atomics;
  /// These are only reported. In timed mode the SMs' clock and L2 are those of `timing`.
  int clockMegahertz = 1980;
  int l2Bytes = 50 << 20;
  int memoryMegahertz = 0;
  int busBits = 0;
  /// In timed mode, every `mma` and `wgmma` adds zero, which is quicker to run. Times stay the same
  /// unless an address or a branch depends on a product.
  bool omitsProducts = false;

  bool operator==(const DeviceSpec &) const = default;
};

/// The driver table whose devices execute PTX on the CPU.
const Driver &virtualDriver();

/// The ordinal, in virtualDriver(), of a device with these properties. It is added on first use.
int deviceOrdinal(const DeviceSpec &spec);

/// For the later launches of `function`, a live handle from virtualDriver().
void setMonitor(CUfunction function, std::shared_ptr<const Monitor> monitor);

/// Lets the kernels of a device whose context is retained reach host memory, at an address that is
/// aligned as the pointer is, until the result is dropped. It waits for no kernel.
std::shared_ptr<void> borrow(CUdevice device, void *data, uint64_t bytes);

// These two act on a device of virtualDriver() whose context is retained, once it is idle.

/// What the kernels of a timed device did since the last call.
Counts takeCounts(CUdevice device);

/// Makes a range of an allocation repeat `pattern` without taking the host's memory. The pattern
/// counts from the allocation's start, and its size is a power of two up to 1 MiB. What is later
/// written to the range may be lost.
void fillWithPattern(CUdevice device, CUdeviceptr address, uint64_t bytes,
                     std::span<const std::byte> pattern);

} // namespace mpk::vgpu

#endif
