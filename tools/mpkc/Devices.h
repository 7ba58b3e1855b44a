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
  /// They were named one by one, so each is meant.
  bool isListed = false;

  /// Throws BadInput for a wrong value, and Failure if CUDA is asked for and is not there.
  static DeviceChoice parse(const std::string &value);
  /// The same, with `--sanitize`.
  static DeviceChoice of(const Arguments &arguments);

  /// One for each rank: the first GPUs that fit `program`, else the first. Without any, virtual
  /// ones. Throws unless they can work together.
  std::vector<Gpu> pick(const Program &program) const;
  /// The same, but virtual ones are timed. An artifact does not keep a target file's timing, so
  /// `--target` is read again.
  std::vector<Gpu> pickWithClock(const Program &program, const ModelArguments &arguments) const;
  /// Announces a fall-back.
  Gpu makeVirtual(const Target &target) const;
  /// What to compile for if nothing else says.
  Target defaultTarget() const;
};

/// The most of these that all have peer access and atomics to each other, as far as a greedy search
/// finds them.
std::vector<Gpu> linkedAmong(std::span<const Gpu> gpus);

/// As `--device` would name them.
std::string labelOf(std::span<const Gpu> gpus);

/// `measured` or `modelled`, which every time that mpkc gives must say of itself.
const char *kindOfTiming(const Gpu &gpu);

} // namespace mpk::cli

#endif
