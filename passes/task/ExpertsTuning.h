#ifndef MPK_PASSES_TASK_EXPERTSTUNING_H
#define MPK_PASSES_TASK_EXPERTSTUNING_H

#include "passes/task/LinearTuning.h"

namespace mpk {

/// `half` is the product with one expert. `maxRows` decides nothing that orders a sum.
LinearChoice tuneExperts(const LinearProblem &half, int64_t experts, int64_t topK,
                         const CompileOptions &options);

} // namespace mpk

#endif
