#ifndef MPK_RUNTIME_HOST_BOUNDBUFFERS_H
#define MPK_RUNTIME_HOST_BOUNDBUFFERS_H

#include "runtime/device/Abi.h"
#include "runtime/formats/WeightStore.h"
#include "runtime/host/InstanceOptions.h"
#include "runtime/host/Memory.h"

namespace mpk {

/// A program's buffers on one device: borrowed, loaded or fresh.
class BoundBuffers {
public:
  /// All but `weights`, which may be null, must outlive it, and `options` must be resolved.
  /// Throws BadInput if the weights do not suit the program, and Failure if there is no room.
  BoundBuffers(const Device &device, const Program &program, const WeightStore *weights,
               const InstanceOptions &options);
  BoundBuffers(const BoundBuffers &) = delete;
  BoundBuffers &operator=(const BoundBuffers &) = delete;

  /// One for each buffer. A port has its number for an address, and an inbox its offset.
  const std::vector<Placement> &placements() const { return placed; }
  /// Where a step leaves them, unless its launch says otherwise.
  device::Results results() const;
  std::vector<float> readLogits(int64_t rows) const;

  /// Fills the start of a cache buffer from `values`: [position][head][dimension] of its own type.
  void fillCache(const std::string &bufferName, std::string_view values);

private:
  /// Without addresses, except of what is borrowed.
  std::vector<Placement> layOut() const;
  void checkMemory() const;
  void allocate(const WeightStore *weights);

  const Device &host;
  const Program &program;
  const InstanceOptions &options;
  std::vector<Placement> placed;
  /// One for each buffer; empty for those that are borrowed or in the arena.
  std::vector<DeviceMemory> owned;
  DeviceMemory arena;
};

} // namespace mpk

#endif
