#include "runtime/host/Placement.h"

#include "support/Error.h"

namespace mpk {

Placement Placement::ofMatrix(const Buffer &buffer, int64_t rows) {
  return {0, rows * buffer.pitch(), buffer.pitch(), {bytesOf(buffer.type), 0}};
}

Placement Placement::ofCache(const Buffer &cache, int64_t pageSize, int64_t pages) {
  int64_t pageStride = pageSize * cache.bytes();
  if (pageStride > UINT32_MAX)
    throw BadInput("a page of '{}' is over 4 GiB; use a smaller --page-size", cache.name);
  return {0, pages * pageStride, pageStride, {cache.pitch(), pageSize * cache.pitch()}};
}

} // namespace mpk
