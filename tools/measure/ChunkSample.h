#ifndef MPK_TOOLS_MEASURE_CHUNKSAMPLE_H
#define MPK_TOOLS_MEASURE_CHUNKSAMPLE_H

#include "runtime/program/Program.h"

namespace mpk {

/// A step of a prompt that stands for `weight` of them.
struct Chunk {
  Range positions;
  double weight;
  /// It stands for few, and differs from the next chunk in attention alone.
  bool isMinor = false;
};

/// So many pairs of a prompt's chunks, each for a range of its neighbours. The first chunks, in
/// which attention is not split, and a short last one get their own. They are in order.
std::vector<Chunk> sampleChunks(const Program &program, int64_t tokens, int64_t pairs);

} // namespace mpk

#endif
