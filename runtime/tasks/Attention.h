#ifndef MPK_RUNTIME_TASKS_ATTENTION_H
#define MPK_RUNTIME_TASKS_ATTENTION_H

#include "runtime/program/Program.h"

namespace mpk {

constexpr int64_t kMaxSplits = 32;

/// The attention task, as AttentionShape.cuh lays it out and in that file's words. Generated code
/// asserts that the two agree.
struct AttentionLayout {
  ElementType cache;
  int64_t headSize;
  /// Query heads for each KV head.
  int64_t group;
  int64_t tilePositions;
  int64_t runPositions;
  int64_t splits;
  int64_t blockQueries;

  /// Floats that one split leaves for one row of one KV head.
  int64_t partialWidth() const { return group * (headSize + 2); }
  int64_t sharedBytes() const;
};

/// Those that the last row of a sequence of this length attends to.
int64_t seenPositions(const Operator &attention, int64_t length);

} // namespace mpk

#endif
