#include "passes/Passes.h"

#include <mlir/Pass/PassRegistry.h>

namespace mpk {
namespace generated {
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"
} // namespace generated

namespace {

using Pass = std::unique_ptr<mlir::Pass>;

void addTilingFrom(mlir::OpPassManager &manager, Pass startProgram) {
  manager.addPass(std::move(startProgram));
  mlir::OpPassManager &program = manager.nest<task::ProgramOp>();
  program.addPass(createSelectOutputs());
  program.addPass(createShard());
  program.addPass(createAddStates());
  program.addPass(createChooseTiles());
  program.addPass(createLowerGraph());
}

void addLoweringFrom(mlir::OpPassManager &manager, Pass startProgram) {
  manager.addNestedPass<graph::ModelOp>(createFuse());
  addTilingFrom(manager, std::move(startProgram));
  mlir::OpPassManager &program = manager.nest<task::ProgramOp>();
  program.addPass(createConnect());
  program.addPass(createPlace());
  program.addPass(createMergeEvents());
  program.addPass(createPlanMemory());
}

/// Its options are those of mpk-start-program.
void registerPipeline(llvm::StringRef name, llvm::StringRef summary,
                      void (*add)(mlir::OpPassManager &, Pass)) {
  mlir::registerPassPipeline(
      name, summary,
      [add](mlir::OpPassManager &manager, llvm::StringRef options, auto onError) {
        Pass startProgram = createStartProgram();
        if (failed(startProgram->initializeOptions(options, onError)))
          return mlir::failure();
        add(manager, std::move(startProgram));
        return mlir::success();
      },
      [](auto /*describeOptions*/) {});
}

} // namespace

void addTiling(mlir::OpPassManager &manager, const CompileOptions &options) {
  addTilingFrom(manager, createStartProgram(options));
}

void addLowering(mlir::OpPassManager &manager, const CompileOptions &options) {
  addLoweringFrom(manager, createStartProgram(options));
}

void registerPasses() {
  generated::registerPasses();
  registerPipeline("mpk-tile", "From a graph to tasks. It takes the compile options",
                   addTilingFrom);
  registerPipeline("mpk-pipeline",
                   "From a graph to a verified program. It takes the compile options",
                   [](mlir::OpPassManager &manager, Pass startProgram) {
                     addLoweringFrom(manager, std::move(startProgram));
                     manager.addNestedPass<task::ProgramOp>(createVerify());
                   });
}

} // namespace mpk
