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

/// Takes its options from the pass pipeline's text.
std::unique_ptr<mlir::Pass> createTile();
std::unique_ptr<mlir::Pass> createTile(const CompileOptions &options);

/// From a module with a graph to one with the fused graph and a scheduled program beside it.
void addLowering(mlir::OpPassManager &manager, const CompileOptions &options);

/// Each pass, and `mpk-pipeline` for all of them.
void registerPasses();

} // namespace mpk

#endif
