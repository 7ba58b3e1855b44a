#ifndef MPK_TOOLS_PROBE_PROBEKERNELS_H
#define MPK_TOOLS_PROBE_PROBEKERNELS_H

#include "runtime/host/Device.h"

#include <functional>

namespace mpk::probe {

/// The kernels of runtime/device/probes, compiled for a device and loaded on it.
class ProbeKernels {
public:
  struct Launch {
    const char *kernel;
    int64_t blocks;
    int64_t threads;
    int64_t sharedBytes = 0;
    bool isCooperative = false;
  };

  explicit ProbeKernels(const Device &device);
  ~ProbeKernels();
  ProbeKernels(const ProbeKernels &) = delete;
  ProbeKernels &operator=(const ProbeKernels &) = delete;

  /// Each argument must have the size of its parameter.
  template <typename... Arguments>
  void launch(const Launch &shape, Arguments... arguments) const {
    void *pointers[] = {&arguments..., nullptr};
    launchWith(shape, pointers);
  }

  /// What the device takes for the launches that `enqueue` makes. `prelude` should keep it busy
  /// until the host has queued them all.
  double microsecondsInStream(const std::function<void()> &prelude,
                              const std::function<void()> &enqueue) const;
  double microsecondsInGraph(const std::function<void()> &prelude,
                             const std::function<void()> &enqueue) const;

private:
  void launchWith(const Launch &shape, void **arguments) const;

  const Device &device;
  CUmodule module = nullptr;
};

} // namespace mpk::probe

#endif
