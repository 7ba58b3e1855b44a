#ifndef MPK_TOOLS_MEASURE_CHUNKSAMPLE_H
#define MPK_TOOLS_MEASURE_CHUNKSAMPLE_H

#include "runtime/program/Program.h"

namespace mpk {

/// A step of a prompt that stands for `weight` of them.
struct Chunk {
  Range positions;
  double weight;
};

/// At most `count` steps for a prompt's full chunks of `rows`, and one for a short last chunk. They
/// are in order.
std::vector<Chunk> sampleChunks(int64_t tokens, int64_t rows, int64_t count);

} // namespace mpk

#endif
