// What mpk-choose-tiles leaves on an op for mpk-lower-graph: a dictionary of the number of `tasks`,
// and of the operator's parameters.

#ifndef MPK_PASSES_TASK_CHOICES_H
#define MPK_PASSES_TASK_CHOICES_H

#include "passes/task/LinearTuning.h"

#include <mlir/IR/Operation.h>

namespace mpk {

constexpr llvm::StringLiteral kChoice = "task.choice";
/// For the first half of experts.
constexpr llvm::StringLiteral kUpChoice = "task.up_choice";

/// Unless it has one. The parameters are integers.
void setChoice(mlir::Operation *op, llvm::StringRef name, const LinearChoice &choice);
/// Throws BadInput if it has none.
LinearChoice choiceOf(mlir::Operation *op, llvm::StringRef name);

} // namespace mpk

#endif
