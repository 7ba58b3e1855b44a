#ifndef MPK_RUNTIME_HOST_LOADEDKERNEL_H
#define MPK_RUNTIME_HOST_LOADEDKERNEL_H

#include "runtime/artifact/Artifact.h"
#include "runtime/device/Abi.h"
#include "runtime/host/Device.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// Why `gpu` cannot run a kernel compiled with `options`, or nothing if it can.
std::optional<std::string> misfit(const Gpu &gpu, const CompileOptions &options,
                                  int64_t dynamicSharedBytes);

/// An artifact's code on a device, ready for a cooperative launch with a block for each worker.
class LoadedKernel {
public:
  /// Throws BadInput if the artifact does not fit the GPU.
  LoadedKernel(const Device &device, const Artifact &artifact, const CheckedProgram &checked);

  /// Only on a checked GPU.
  void setMonitor(std::shared_ptr<const vgpu::Monitor> monitor) const {
    vgpu::setMonitor(function, std::move(monitor));
  }

  /// Returns at once. It is one driver call if the device's context is current.
  /// `parameters` are the base of NetworkLaunchParams or of DecoderLaunchParams.
  void launch(const device::LaunchParams &parameters, CUstream stream) const;
  /// An ordinary launch, for queues in which no task waits.
  void launchUncooperatively(device::DecoderLaunchParams parameters) const;

private:
  struct Unload {
    const Device *device;
    void operator()(CUmodule module) const { device->attempt(&Driver::moduleUnload, module); }
  };

  void load(const Kernel &kernel);

  const Device &device;
  unsigned workers;
  unsigned threads;
  unsigned sharedBytes;
  std::unique_ptr<CUmod_st, Unload> module;
  CUfunction function = nullptr;
};

} // namespace mpk

#endif
