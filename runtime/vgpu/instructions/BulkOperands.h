#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_BULKOPERANDS_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_BULKOPERANDS_H

#include "runtime/vgpu/machine/BulkCopy.h"

namespace mpk::vgpu {

// Where the sources of a bulk copy's op start. Each address is followed by its displacement.
constexpr int kBulkTo = 0;
constexpr int kBulkFrom = 3;
constexpr int kBulkSize = 6;
constexpr int kBulkMbarrier = 7;
/// A tensor copy has its map at kBulkFrom, no size, and as many coordinates as its `mode` says.
constexpr int kBulkCorner = 9;

/// What a tensor copy names. Throws Fault if its map or its coordinates are invalid.
TensorBox tensorBoxOf(const Issuer &by);

} // namespace mpk::vgpu

#endif
