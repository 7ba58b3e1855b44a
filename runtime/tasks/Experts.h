#ifndef MPK_RUNTIME_TASKS_EXPERTS_H
#define MPK_RUNTIME_TASKS_EXPERTS_H

#include "runtime/program/Program.h"

namespace mpk {

/// One half of a mixture of experts, as ExpertsShape lays it out and in its words. Generated code
/// asserts that the two agree.
struct ExpertsLayout {
  int64_t experts;
  int64_t topK;
  int64_t tiles;
  int64_t slices;

  int64_t sharedBytes(int64_t maxRows) const;
  /// From one rank's hidden columns to the next's.
  static int64_t rankPitch(int64_t hiddenWidth);
};

/// The least of `weight`'s bytes that `op` reads in a step: of experts, those of one row.
int64_t activeBytes(const Operator &op, const Buffer &weight);

} // namespace mpk

#endif
