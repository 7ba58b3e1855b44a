// What earlier passes leave on the graph for mpk-lower-graph. A choice is a dictionary of the
// number of `tasks`, and of the parameters that cut up the operator's work.

#ifndef MPK_PASSES_TASK_CHOICES_H
#define MPK_PASSES_TASK_CHOICES_H

#include "passes/task/LinearTuning.h"

#include <mlir/IR/Operation.h>

namespace mpk {

constexpr llvm::StringLiteral kChoice = "task.choice";
/// For the first half of experts.
constexpr llvm::StringLiteral kUpChoice = "task.up_choice";

/// On a graph, it says that mpk-select-outputs has removed the output head.
constexpr llvm::StringLiteral kHeadless = "task.headless";

/// Unless it has one. The parameters are integers.
void setChoice(mlir::Operation *op, llvm::StringRef name, const LinearChoice &choice);
/// Throws BadInput if it has none.
LinearChoice choiceOf(mlir::Operation *op, llvm::StringRef name);

} // namespace mpk

#endif
