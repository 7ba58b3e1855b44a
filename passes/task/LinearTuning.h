#ifndef MPK_PASSES_TASK_LINEARTUNING_H
#define MPK_PASSES_TASK_LINEARTUNING_H

#include "runtime/tasks/CheckedOperator.h"
#include "runtime/tasks/Matrix.h"

#include <span>

namespace mpk {

struct LinearProblem {
  MatrixFormat format;
  int64_t width;
  bool isGated;
  bool isNormed = false;
  bool isCentred = false;
  bool worksOnOutputs = false;
  bool isReordered = false;
  /// A network's linear task has no pipeline.
  bool isOfDecoder = false;
};

struct LinearChoice {
  int64_t tasks;
  std::map<std::string, Parameter> parameters;
};

/// Shares the workers among linear operators that run at the same time, in a plan of so many
/// `rows`. Those decide nothing that orders a sum.
std::vector<LinearChoice> tuneLinears(std::span<const LinearProblem> wave, int64_t rows,
                                      const CompileOptions &options);

} // namespace mpk

#endif
