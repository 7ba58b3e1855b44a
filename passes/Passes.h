#ifndef MPK_PASSES_PASSES_H
#define MPK_PASSES_PASSES_H

#include "ir/graph/Graph.h"
#include "ir/task/Task.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

namespace mpk {

struct CompileOptions;

#define GEN_PASS_DECL
#include "passes/Passes.h.inc"

std::unique_ptr<mlir::Pass> createStartProgram();
/// A pipeline's text overrules the options.
std::unique_ptr<mlir::Pass> createStartProgram(const CompileOptions &options);

/// From a module with a graph to one with that graph and its tasks beside it.
void addTiling(mlir::OpPassManager &manager, const CompileOptions &options);

/// From a module with a graph to one with the fused graph and a scheduled program beside it.
void addLowering(mlir::OpPassManager &manager, const CompileOptions &options);

/// Each pass, and the pipelines `mpk-tile` and `mpk-pipeline`.
void registerPasses();

} // namespace mpk

#endif
