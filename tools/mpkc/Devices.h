#ifndef MPK_TOOLS_MPKC_DEVICES_H
#define MPK_TOOLS_MPKC_DEVICES_H

#include "runtime/host/Device.h"
#include "runtime/program/Program.h"
#include "tools/mpkc/Commands.h"

namespace mpk::cli {

/// The real GPUs that a `--device` value allows.
struct DeviceChoice {
  std::vector<Gpu> gpus;
  /// Why `auto` found none.
  std::string fallbackReason;
  std::optional<vgpu::Checking> checking = {};

  /// Throws BadInput for a wrong value, and Failure if CUDA is asked for and is not there.
  static DeviceChoice parse(const std::string &value);
  /// The same, with `--sanitize`.
  static DeviceChoice of(const Arguments &arguments);

  /// The first GPU that fits `program`, else the first. Without any, a virtual one.
  Gpu pick(const Program &program) const;
  /// Announces a fall-back.
  Gpu makeVirtual(const Target &target) const;
};

/// That of the first usable GPU, or else the default.
Target presentTarget();

} // namespace mpk::cli

#endif
