#include "passes/Passes.h"

#include <mlir/Pass/PassRegistry.h>

namespace mpk {
namespace generated {
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"
} // namespace generated

void addLowering(mlir::OpPassManager &manager, std::unique_ptr<mlir::Pass> tile) {
  manager.addNestedPass<graph::ModelOp>(createFuse());
  manager.addPass(std::move(tile));
  mlir::OpPassManager &program = manager.nest<task::ProgramOp>();
  program.addPass(createConnect());
  program.addPass(createPlace());
  program.addPass(createMergeEvents());
  program.addPass(createPlanMemory());
}

void registerPasses() {
  generated::registerPasses();
  mlir::registerPassPipeline(
      "mpk-pipeline", "From a graph to a verified program. It takes the options of mpk-tile",
      [](mlir::OpPassManager &manager, llvm::StringRef options, auto onError) {
        std::unique_ptr<mlir::Pass> tile = createTile();
        if (failed(tile->initializeOptions(options, onError)))
          return mlir::failure();
        addLowering(manager, std::move(tile));
        manager.addNestedPass<task::ProgramOp>(createVerify());
        return mlir::success();
      },
      [](auto /*describeOptions*/) {});
}

} // namespace mpk
