#include "passes/Passes.h"

#include "runtime/program/CompileOptions.h"

#include <mlir/Pass/PassRegistry.h>

namespace mpk {
namespace generated {
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"
} // namespace generated

namespace {

/// Each pass that takes the compile options goes through it.
using Configure = llvm::function_ref<std::unique_ptr<mlir::Pass>(std::unique_ptr<mlir::Pass>)>;

void addPasses(mlir::OpPassManager &manager, const CompileOptions &options, Configure configured) {
  manager.addNestedPass<graph::ModelOp>(createFuse());
  manager.addPass(configured(createTile(options)));
  mlir::OpPassManager &program = manager.nest<task::ProgramOp>();
  program.addPass(createConnect());
  program.addPass(createPlace());
  program.addPass(createMergeEvents());
  program.addPass(createPlanMemory());
}

} // namespace

void addLowering(mlir::OpPassManager &manager, const CompileOptions &options) {
  addPasses(manager, options, [](std::unique_ptr<mlir::Pass> pass) { return pass; });
}

void registerPasses() {
  generated::registerPasses();
  mlir::registerPassPipeline(
      "mpk-pipeline", "From a graph to a verified program. It takes the compile options",
      [](mlir::OpPassManager &manager, llvm::StringRef text, auto onError) {
        bool isValid = true;
        addPasses(manager, {}, [&](std::unique_ptr<mlir::Pass> pass) {
          isValid = isValid && succeeded(pass->initializeOptions(text, onError));
          return pass;
        });
        manager.addNestedPass<task::ProgramOp>(createVerify());
        return mlir::success(isValid);
      },
      [](auto /*describeOptions*/) {});
}

} // namespace mpk
