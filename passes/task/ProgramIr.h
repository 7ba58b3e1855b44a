#ifndef MPK_PASSES_TASK_PROGRAMIR_H
#define MPK_PASSES_TASK_PROGRAMIR_H

#include "ir/graph/Graph.h"
#include "ir/task/Task.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// What an op has beside its meaning.
struct Origin {
  mlir::Location location;
  /// Those that are not the dialect's own. It may be null.
  mlir::DictionaryAttr attributes = {};
};

struct PlanOrigins {
  Origin self;
  std::vector<Origin> operators = {};
  std::vector<Origin> tasks = {};
  /// By name, since passes number events anew. A new event has none.
  llvm::StringMap<Origin> events = {};
};

/// A task.program as plain data, which the runtime's task kinds and verifier can work on.
struct LocatedProgram {
  Program program;
  std::vector<Origin> bufferOrigins;
  std::vector<PlanOrigins> planOrigins;
};

/// Throws BadInput for a wrong option, or if it still holds its graph.
LocatedProgram readProgram(task::ProgramOp op);

/// With these options, and an empty body.
task::ProgramOp createProgram(mlir::OpBuilder &builder, mlir::Location location,
                              const CompileOptions &options, bool isNetwork);

/// Replaces its body. Each buffer, operator and event is declared just before its first use, and
/// ports first.
void writeProgram(task::ProgramOp op, const LocatedProgram &located);

/// Runs `action`. What it throws becomes a diagnostic.
mlir::LogicalResult reportErrors(mlir::Location location,
                                 llvm::function_ref<mlir::LogicalResult()> action);

/// Calls `action` with the graph that the program still holds, and with its options.
mlir::LogicalResult withGraph(
    task::ProgramOp op,
    llvm::function_ref<mlir::LogicalResult(mlir::Operation *, const CompileOptions &)> action);

/// The same for a pass that changes only decoders.
mlir::LogicalResult
withModel(task::ProgramOp op,
          llvm::function_ref<void(graph::ModelOp, const CompileOptions &)> action);

/// Reads and checks the program, and calls `action`. What either throws becomes a diagnostic.
mlir::LogicalResult
inspectProgram(task::ProgramOp op,
               llvm::function_ref<void(LocatedProgram &, const CheckedProgram &)> action);

/// The same, and then the op's body becomes what `rewrite` left.
mlir::LogicalResult
rewriteProgram(task::ProgramOp op,
               llvm::function_ref<void(LocatedProgram &, const CheckedProgram &)> rewrite);

/// The same, for one plan after another.
mlir::LogicalResult
rewritePlans(task::ProgramOp op,
             llvm::function_ref<void(Plan &, PlanOrigins &, const CheckedPlan &)> rewrite);

} // namespace mpk

#endif
