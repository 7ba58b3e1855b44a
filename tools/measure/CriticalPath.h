#ifndef MPK_TOOLS_MEASURE_CRITICALPATH_H
#define MPK_TOOLS_MEASURE_CRITICALPATH_H

#include "runtime/host/Trace.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

enum class Activity { Streaming, Waiting, Computing };
constexpr std::array<std::string_view, 3> kActivityNames = {"streaming", "waiting", "computing"};

/// A stretch of one task's time, in nanoseconds of the GPU's clock.
struct Phase {
  uint32_t task;
  Activity activity;
  uint64_t begin;
  uint64_t end;
};

/// The first mark of a GPU's trace.
uint64_t startOf(std::span<const TracedTask> trace);

/// From the entry's first mark to its last, without gaps.
std::vector<Phase> phasesOf(const TracedTask &entry);

/// The chain of phases that made the step as long as it was, in order and without gaps. Going back
/// from the last task, it follows a wait to the task whose signal ended it, and otherwise stays on
/// the same SM. So its waiting is the cost of synchronisation, and not idleness.
std::vector<Phase> criticalPath(const Plan &plan, std::span<const TracedTask> trace);

/// Waits for another SM on the schedule's longest chain of them. They owe nothing to timing.
struct DependencyPoints {
  int64_t inStep = 0;
  /// The operators that keep a cache.
  int64_t layers = 0;
  /// From one of those to the next, if there are two.
  std::optional<double> perLayer;
};

/// The program must be safe.
DependencyPoints countDependencyPoints(const Program &program, int64_t rows, int64_t lastPosition);

} // namespace mpk

#endif
