#ifndef MPK_PASSES_TASK_ATTENTIONTUNING_H
#define MPK_PASSES_TASK_ATTENTIONTUNING_H

#include "runtime/program/CompileOptions.h"
#include "runtime/tasks/Attention.h"

namespace mpk {

/// A row sees at most `window` positions. `maxRows` decides nothing that orders a sum.
AttentionLayout tuneAttention(ElementType cache, int64_t headSize, int64_t kvHeads, int64_t group,
                              int64_t window, const CompileOptions &options);

} // namespace mpk

#endif
