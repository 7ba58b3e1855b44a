#ifndef MPK_RUNTIME_API_DEVICECHOICE_H
#define MPK_RUNTIME_API_DEVICECHOICE_H

#include "runtime/host/Device.h"
#include "runtime/program/Program.h"

namespace mpk {

/// The real GPUs that a device's name allows.
struct DeviceChoice {
  std::vector<Gpu> gpus;
  /// Why `auto` found none.
  std::string fallbackReason;
  std::optional<vgpu::Checking> checking = {};
  /// They were named one by one, so each is meant.
  bool isListed = false;

  /// Throws BadInput for a wrong value, and Failure if CUDA is asked for and is not there.
  static DeviceChoice of(std::string_view name, bool sanitizes,
                         std::optional<uint64_t> interleaving);

  /// One for each rank: the first GPUs that fit `program`, else the first. Without any, virtual
  /// ones. Throws unless they can work together.
  std::vector<Gpu> pick(const Program &program) const;
};

/// The most of these that all have peer access and atomics to each other, as far as a greedy search
/// finds them.
std::vector<Gpu> linkedAmong(std::span<const Gpu> gpus);

/// As `--device` would name them.
std::string labelOf(std::span<const Gpu> gpus);

} // namespace mpk

#endif
