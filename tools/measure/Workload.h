#ifndef MPK_TOOLS_MEASURE_WORKLOAD_H
#define MPK_TOOLS_MEASURE_WORKLOAD_H

#include "runtime/device/Abi.h"
#include "runtime/program/Program.h"

namespace mpk {

/// One decode step: new tokens for each of `batch` sequences.
struct Workload {
  int64_t batch = 1;
  /// The positions that the last token attends to, its own included.
  int64_t context = 1;
  /// How the engine chooses the tokens. A step that the host prepares is always greedy.
  device::Sampling sampling = {};

  /// The tokens of each sequence, as in the check of a draft. The token loop takes only one.
  int64_t sequenceRows = 1;

  int64_t rows() const { return batch * sequenceRows; }
  int64_t position() const { return context - 1; }
  /// As the step gives it to the tasks that may be idle.
  int64_t lastPosition() const { return batch > 1 ? device::kEveryTask : position(); }
  /// Throws BadInput if a program with these options cannot take it.
  void check(const CompileOptions &options) const;
};

} // namespace mpk

#endif
