#ifndef MPK_TOOLS_MEASURE_SYNTHETIC_H
#define MPK_TOOLS_MEASURE_SYNTHETIC_H

#include "runtime/host/Instance.h"

namespace mpk {

// Random values that keep activations near 1. They depend on a buffer's name, type and shape alone,
// so every schedule and every GPU sees the same. A large buffer repeats them after 1 MiB.

/// A large one takes none of the host's memory on the virtual GPU.
DeviceMemory makeRandomWeight(const Device &device, const Buffer &weight);

/// The instance must own its caches.
void fillCachesAtRandom(const Instance &instance);

} // namespace mpk

#endif
