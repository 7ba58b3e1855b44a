// The least that any kernel must read and compute, and how long that takes. All is for one GPU.

#ifndef MPK_TOOLS_MEASURE_FLOOR_H
#define MPK_TOOLS_MEASURE_FLOOR_H

#include "tools/measure/Workload.h"

#include <span>

namespace mpk {

struct Work {
  int64_t bytes = 0;
  /// Of matrix products and attention alone.
  int64_t flops = 0;
};

Work sumOf(std::span<const Work> parts);

/// Rows of one step that continue `sequences` sequences alike.
struct StepShape {
  int64_t sequences = 1;
  /// Those that each sequence gains.
  Range positions;
  /// The rows that go through the output head.
  int64_t outputs = 0;
  bool isPrompt = false;

  static StepShape of(Workload workload) {
    return {workload.batch,
            {workload.context - workload.sequenceRows, workload.context},
            workload.rows()};
  }
  int64_t rows() const { return sequences * positions.size(); }
};

/// For each operator of a decode plan. A weight that several read counts for the first.
std::vector<Work> workByOperator(const Program &program, const Plan &plan, const StepShape &shape);

/// The weights that a step of one row reads whole. Of an embedding's table it reads one row.
int64_t streamedWeightBytes(const Program &program);
/// A decoder's step reads its weights, keys and values. A network's launch moves its inputs, its
/// outputs and the weights that it uses.
Work workOfStep(const Program &program, Workload workload);
/// Every layer for every token, and the output head for the last. Weights are read once.
Work workOfPrompt(const Program &program, int64_t tokens);

/// A step that reads so much gains next to nothing from what the step before left in L2.
int64_t coldBytesOf(const Target &card);

struct Floor {
  double memoryMicroseconds;
  double arithmeticMicroseconds;

  /// For work that is repeated, and so finds L2 warm. Empty if the read rate is not known.
  static std::optional<Floor> of(Work work, const Target &card);

  double microseconds() const { return std::max(memoryMicroseconds, arithmeticMicroseconds); }
  const char *bound() const {
    return arithmeticMicroseconds > memoryMicroseconds ? "arithmetic" : "memory";
  }
};

} // namespace mpk

#endif
