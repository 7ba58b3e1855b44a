#ifndef MPK_RUNTIME_HOST_ENGINEMEMORY_H
#define MPK_RUNTIME_HOST_ENGINEMEMORY_H

#include "runtime/host/Mailroom.h"

namespace mpk {

/// What an engine allocates on one GPU. Allocating and freeing may wait for every kernel in the
/// context, so an instance keeps this from one engine to the next.
struct EngineMemory {
  /// What only the first GPU has, since it lays out the steps for all.
  struct Leading {
    Mailroom mailroom;
    DeviceMemory state;
    DeviceMemory samplings;
  };

  EngineMemory(const Device &device, const EngineShape &shape, bool leads)
      : shape(shape),
        blockTables(device, (shape.allEntries() + shape.promptRows) * int64_t(sizeof(uint32_t))) {
    if (leads)
      leading = Leading{
          Mailroom(device, shape), DeviceMemory(device, sizeof(device::BatcherState)),
          DeviceMemory::holding(device, std::vector<device::Sampling>(device::kMaxSequences))};
  }

  uint64_t blockTable(int64_t group) const {
    return blockTables.address() + group * shape.groupEntries() * sizeof(uint32_t);
  }

  /// The tokens of a prompt's step follow the block tables.
  uint64_t promptTokens() const { return blockTable(shape.cacheGroups); }

  EngineShape shape;
  DeviceMemory blockTables;
  std::optional<Leading> leading;
};

} // namespace mpk

#endif
