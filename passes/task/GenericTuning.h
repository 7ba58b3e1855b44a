#ifndef MPK_PASSES_TASK_GENERICTUNING_H
#define MPK_PASSES_TASK_GENERICTUNING_H

#include "passes/task/KernelFusion.h"
#include "runtime/program/Program.h"

namespace mpk {

/// How a kernel becomes an operator and its tasks.
struct KernelChoice {
  std::string kind;
  /// Of the operator's formula. The last is the columns of its output, and the others its rows.
  Shape axes;
  std::map<std::string, Parameter> parameters;
  std::vector<Range> first;
  std::vector<Range> second;
};

/// With `stepRows`, the kernel has two axes, and a step has at most so many of the first.
KernelChoice tuneKernel(const formula::TensorGraph &tensors, const FusedKernel &kernel,
                        const CompileOptions &options, std::optional<int64_t> stepRows);

} // namespace mpk

#endif
