#ifndef MPK_RUNTIME_HOST_TENSORMAPS_H
#define MPK_RUNTIME_HOST_TENSORMAPS_H

#include "runtime/host/Memory.h"
#include "runtime/host/Placement.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// On the device, for each matrix that tensor copies bring: a map for each height of box, as
/// TiledLayout.h has them.
class TensorMaps {
public:
  TensorMaps(const Device &device, const CheckedProgram &checked,
             std::span<const Placement> placements);

  /// For each buffer, that of its first map, or 0.
  std::span<const uint64_t> addresses() const { return firstMaps; }

private:
  DeviceMemory maps;
  std::vector<uint64_t> firstMaps;
};

} // namespace mpk

#endif
