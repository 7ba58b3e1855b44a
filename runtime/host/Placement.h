#ifndef MPK_RUNTIME_HOST_PLACEMENT_H
#define MPK_RUNTIME_HOST_PLACEMENT_H

#include "runtime/program/Program.h"

namespace mpk {

/// Where a buffer is on a device. Strides are in bytes, and below 4 GiB.
struct Placement {
  uint64_t address = 0;
  /// From the first byte to past the last.
  int64_t bytes = 0;
  /// From one row of a matrix, or one page of a cache, to the next.
  int64_t stride = 0;
  /// Between a cache's positions and between its heads. For a matrix, the first is between columns.
  std::array<int64_t, 2> innerStride = {};

  /// Without an address, for the first `rows`.
  static Placement ofMatrix(const Buffer &buffer, int64_t rows);
  /// Without an address: [page][head][position][dimension], so that a task, which takes one head,
  /// reads whole runs of memory.
  static Placement ofCache(const Buffer &cache, int64_t pageSize, int64_t pages);

  bool holds(uint64_t byte) const { return byte - address < static_cast<uint64_t>(bytes); }
};

} // namespace mpk

#endif
