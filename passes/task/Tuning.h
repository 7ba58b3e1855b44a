#ifndef MPK_PASSES_TASK_TUNING_H
#define MPK_PASSES_TASK_TUNING_H

#include "runtime/tasks/Attention.h"
#include "runtime/tasks/Operation.h"

#include <span>

namespace mpk {

/// `parts` consecutive ranges of nearly equal size that cover 0 to `extent`; fewer if it is short.
std::vector<Range> splitEvenly(int64_t extent, int64_t parts);

struct LinearProblem {
  ElementType weight;
  int64_t depth;
  int64_t width;
  bool isGated;
  bool isNormed;
};

struct LinearChoice {
  int64_t tasks;
  std::map<std::string, Parameter> parameters;
};

/// Shares the workers among linear operators that run at the same time.
///
/// Neither this nor tuneAttention lets `maxRows` decide anything that orders a sum.
std::vector<LinearChoice> tuneLinears(std::span<const LinearProblem> wave,
                                      const CompileOptions &options);

AttentionLayout tuneAttention(ElementType cache, int64_t headSize, int64_t kvHeads, int64_t group,
                              const CompileOptions &options);

} // namespace mpk

#endif
