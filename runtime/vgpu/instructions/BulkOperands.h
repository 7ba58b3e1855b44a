#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_BULKOPERANDS_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_BULKOPERANDS_H

namespace mpk::vgpu {

// Where the sources of a bulk copy's op start. Each address is followed by its displacement.
constexpr int kBulkTo = 0;
constexpr int kBulkFrom = 3;
constexpr int kBulkSize = 6;
constexpr int kBulkMbarrier = 7;

} // namespace mpk::vgpu

#endif
