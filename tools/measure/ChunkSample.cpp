#include "tools/measure/ChunkSample.h"

#include <algorithm>

namespace mpk {

std::vector<Chunk> sampleChunks(int64_t tokens, int64_t rows, int64_t count) {
  int64_t full = tokens / rows;
  count = std::min(count, full);
  std::vector<Chunk> chunks;
  for (int64_t index = 0; index < count; ++index) {
    Range range{full * index / count, full * (index + 1) / count};
    // Attention's time grows evenly with the position, so a step at the mean one takes the mean
    // time.
    int64_t first = (range.begin + range.end - 1) * rows / 2;
    chunks.push_back({{first, first + rows}, static_cast<double>(range.size())});
  }
  if (tokens % rows != 0)
    chunks.push_back({{full * rows, tokens}, 1});
  return chunks;
}

} // namespace mpk
