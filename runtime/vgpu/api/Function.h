#ifndef MPK_RUNTIME_VGPU_API_FUNCTION_H
#define MPK_RUNTIME_VGPU_API_FUNCTION_H

#include "runtime/vgpu/api/Device.h"
#include "runtime/vgpu/machine/Kernel.h"

#include <atomic>

namespace mpk::vgpu {

/// Only ptxas knows, so a kernel is taken to use all that its launch bounds allow.
int registersPerThread(const ptx::LaunchBounds &bounds);

/// A kernel on a device: what it needs, and which launches of it are allowed.
class Function {
public:
  Function(Kernel decoded, const DeviceSpec &spec);

  int attribute(CUfunction_attribute which) const;
  void setAttribute(CUfunction_attribute which, int value);

  /// Zero if such a block cannot run at all.
  int blocksPerSm(U64 threads, U64 dynamicSharedBytes) const;
  /// Throws Fault if the driver would refuse the launch.
  void checkLaunch(const Dim3 &grid, const Dim3 &block, U64 dynamicSharedBytes,
                   bool isCooperative) const;

  const Kernel kernel;
  std::shared_ptr<const Monitor> monitor;

private:
  int maxThreads() const;

  const DeviceSpec &spec;
  std::atomic<int> maxDynamicSharedBytes;
};

} // namespace mpk::vgpu

#endif
