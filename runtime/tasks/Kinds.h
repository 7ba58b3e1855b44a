#ifndef MPK_RUNTIME_TASKS_KINDS_H
#define MPK_RUNTIME_TASKS_KINDS_H

#include "runtime/tasks/Operation.h"

namespace mpk {

/// Every kind of task, as X(its name in the IR, the function that makes its Operation).
#define MPK_TASK_KINDS(X)                                                                          \
  X("argmax", makeArgmax)                                                                          \
  X("argmax_part", makeArgmaxPart)                                                                 \
  X("attention", makeAttention)                                                                    \
  X("attention_merge", makeAttentionMerge)                                                         \
  X("custom", makeCustom)                                                                          \
  X("embedding", makeEmbedding)                                                                    \
  X("end", makeEnd)                                                                                \
  X("experts_down", makeExpertsDown)                                                               \
  X("experts_up", makeExpertsUp)                                                                   \
  X("gather", makeGather)                                                                          \
  X("generic", makeGeneric)                                                                        \
  X("linear", makeLinear)                                                                          \
  X("norm", makeNorm)                                                                              \
  X("pointwise", makePointwise)                                                                    \
  X("positions", makePositions)                                                                    \
  X("product", makeProduct)                                                                        \
  X("reduce", makeReduce)                                                                          \
  X("send", makeSend)

#define MPK_DECLARE(name, make) std::unique_ptr<Operation> make(Operation::Subject subject);
MPK_TASK_KINDS(MPK_DECLARE)
#undef MPK_DECLARE

} // namespace mpk

#endif
