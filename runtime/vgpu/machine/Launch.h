#ifndef MPK_RUNTIME_VGPU_MACHINE_LAUNCH_H
#define MPK_RUNTIME_VGPU_MACHINE_LAUNCH_H

#include "runtime/vgpu/VirtualDriver.h"
#include "runtime/vgpu/machine/AddressSpace.h"
#include "runtime/vgpu/machine/Clock.h"
#include "runtime/vgpu/machine/Kernel.h"

namespace mpk::vgpu {

struct Launch {
  const Kernel &kernel;
  Dim3 gridSize;
  Dim3 blockSize;
  U32 dynamicSharedBytes;
  std::vector<std::byte> parameters;

  U32 smCount;
  /// How many blocks the device holds at once. The others start as these finish.
  U64 residentBlocks;
  bool hasWatchdog;
  const AddressSpace &memory;
  Clock &clock;
  /// Ends the launch early.
  const std::atomic<bool> &stop;
  std::optional<Checking> checking;
  std::shared_ptr<const Monitor> monitor;
  /// Where cooperative groups keep the barrier of grid.sync(). Null in a plain launch.
  U64 gridWorkspace = 0;
  bool isTimed = false;
  bool isInGraph = false;

  /// The blocks that run at once.
  U64 seatCount() const { return std::min(volume(gridSize), residentBlocks); }
  /// Throws Fault if the device has a watchdog, and the launch has taken too long for it.
  void checkWatchdog(U64 nanoseconds) const;
};

/// Runs grids, each on a device of its own, to their end: on all cores, or on one if they are
/// checked. Throws the first Fault of any of their threads.
void runGrids(std::span<const Launch> launches);

} // namespace mpk::vgpu

#endif
