#ifndef MPK_RUNTIME_HOST_CACHELAYOUT_H
#define MPK_RUNTIME_HOST_CACHELAYOUT_H

#include "runtime/program/Program.h"
#include "runtime/support/Arithmetic.h"

namespace mpk {

/// The strides of a cache that the runtime owns: [page][head][position][dimension], so that a task,
/// which takes one head, reads whole runs of memory.
struct CacheLayout {
  int64_t pageSize;
  int64_t tokenStride;
  int64_t headStride;
  int64_t pageStride;

  CacheLayout(const Buffer &cache, int64_t pageSize)
      : pageSize(pageSize), tokenStride(cache.pitch()), headStride(pageSize * tokenStride),
        pageStride(cache.rows() * headStride) {}

  int64_t bytesFor(int64_t positions) const { return divideUp(positions, pageSize) * pageStride; }
};

} // namespace mpk

#endif
