#ifndef MPK_PASSES_TASK_LOWERING_H
#define MPK_PASSES_TASK_LOWERING_H

#include "ir/graph/Graph.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

/// Buffers, operators and tasks for a graph, with no events, workers or offsets yet. `options` must
/// be resolved. Fails, with a diagnostic, at an op that no kind of task computes.
mlir::FailureOr<LocatedProgram> lowerGraph(graph::ModelOp model, const CompileOptions &options);

} // namespace mpk

#endif
