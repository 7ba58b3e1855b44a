#ifndef MPK_PASSES_TASK_OPS_OPS_H
#define MPK_PASSES_TASK_OPS_OPS_H

#include "passes/task/ModelLowering.h"

namespace mpk {

/// Every op that has tasks of its own, and so a `lower` in this folder.
#define MPK_LOWERED_OPS(X)                                                                         \
  X(graph::ActivationOp)                                                                           \
  X(graph::AllGatherOp)                                                                            \
  X(graph::AllReduceOp)                                                                            \
  X(graph::AttentionOp)                                                                            \
  X(graph::CustomOp)                                                                               \
  X(graph::EmbeddingOp)                                                                            \
  X(graph::ExpertsOp)                                                                              \
  X(graph::LayerNormOp)                                                                            \
  X(graph::LinearOp)                                                                               \
  X(graph::OutputOp)                                                                               \
  X(graph::PositionsOp)                                                                            \
  X(graph::RmsNormOp)                                                                              \
  X(mlir::arith::AddFOp)                                                                           \
  X(mlir::arith::MulFOp)

#define MPK_DECLARE(Op) void lower(ModelLowering &, Op);
MPK_LOWERED_OPS(MPK_DECLARE)
#undef MPK_DECLARE

/// Before any op is lowered, since linears that run at the same time share the workers.
void tuneAllLinears(ModelLowering &lowering);

/// Adds a started operator of the kind `pointwise`, with its result and its tasks.
void addPointwise(ModelLowering &lowering, Operator op, mlir::Value result);

} // namespace mpk

#endif
