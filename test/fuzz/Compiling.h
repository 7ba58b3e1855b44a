#ifndef MPK_TEST_FUZZ_COMPILING_H
#define MPK_TEST_FUZZ_COMPILING_H

#include "compiler/Compilation.h"

namespace mpk::fuzz {

/// What a compile does next with a model that was imported: it writes the graph, and cuts it into
/// tasks. A mutant with many layers would take minutes for that, and show nothing more.
inline void writeAndTile(const Compilation &compilation) {
  constexpr size_t kLongestGraph = 20'000;
  if (compilation.graphJson().size() <= kLongestGraph)
    compilation.checkSupport({.workers = 2});
}

} // namespace mpk::fuzz

#endif
