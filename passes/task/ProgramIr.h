#ifndef MPK_PASSES_TASK_PROGRAMIR_H
#define MPK_PASSES_TASK_PROGRAMIR_H

#include "ir/task/Task.h"
#include "runtime/tasks/Operations.h"

namespace mpk {

/// A task.program as plain data, which the runtime's task kinds and verifier can work on.
struct LocatedProgram {
  Program program;
  std::vector<mlir::Location> bufferLocations;
  std::vector<mlir::Location> operatorLocations;
  std::vector<mlir::Location> taskLocations;
};

/// Throws BadInput if the target is not described in full.
LocatedProgram readProgram(task::ProgramOp op);

/// Each buffer, operator and event is declared just before its first use, and ports first.
task::ProgramOp createProgram(mlir::OpBuilder &builder, mlir::Location location,
                              const LocatedProgram &located);

/// Reads and checks the program, and calls `action`. What either throws becomes a diagnostic.
mlir::LogicalResult
inspectProgram(task::ProgramOp op,
               llvm::function_ref<void(LocatedProgram &, const Operations &)> action);

/// The same, and then the op's body becomes what `rewrite` left.
mlir::LogicalResult
rewriteProgram(task::ProgramOp op,
               llvm::function_ref<void(LocatedProgram &, const Operations &)> rewrite);

} // namespace mpk

#endif
