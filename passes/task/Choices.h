// What earlier passes leave on the graph for mpk-lower-graph. A choice is a dictionary of the
// number of `tasks`, and of the parameters that cut up the operator's work.

#ifndef MPK_PASSES_TASK_CHOICES_H
#define MPK_PASSES_TASK_CHOICES_H

#include "passes/task/LinearTuning.h"

#include <mlir/IR/Operation.h>

namespace mpk {

/// On a graph, the rows of each plan after the main one. The names of such a plan's choices end
/// with its rows, as in `task.choice.8`, and an op without one there takes the main plan's.
constexpr llvm::StringLiteral kPlans = "task.plans";

constexpr llvm::StringLiteral kChoice = "task.choice";
/// For the first half of experts.
constexpr llvm::StringLiteral kUpChoice = "task.up_choice";

/// On a graph, it says that mpk-select-outputs has removed the output head.
constexpr llvm::StringLiteral kHeadless = "task.headless";
/// On a graph, it says that mpk-select-outputs has added the hidden states.
constexpr llvm::StringLiteral kKeepsHiddenStates = "task.keeps_hidden_states";

/// On a network, it keeps all products on the tiled product task.
constexpr llvm::StringLiteral kNoLinears = "task.no_linears";

/// Unless it has one. The parameters are integers.
void setChoice(mlir::Operation *op, llvm::StringRef name, const LinearChoice &choice);
/// For the plan with so many rows. Throws BadInput if it has none.
LinearChoice choiceOf(mlir::Operation *op, llvm::StringRef name, int64_t rows);
/// That of a choice which serves only the plan with so many rows.
std::string nameInPlan(llvm::StringRef name, int64_t rows);

/// The rows of each decode plan, the main one first.
std::vector<int64_t> plansOf(mlir::Operation *graph, const CompileOptions &options);

} // namespace mpk

#endif
