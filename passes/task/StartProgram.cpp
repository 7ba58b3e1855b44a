#include "passes/Passes.h"
#include "passes/WithCompileOptions.h"
#include "passes/graph/Shard.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

#define GEN_PASS_DEF_STARTPROGRAM
#include "passes/Passes.h.inc"

namespace {

struct StartProgram : WithCompileOptions<impl::StartProgramBase<StartProgram>> {
  using WithCompileOptions::WithCompileOptions;

  void runOnOperation() override {
    if (failed(reportErrors(getOperation().getLoc(), [&] { return start(); })))
      signalPassFailure();
  }

  mlir::LogicalResult start() {
    mlir::Block &body = *getOperation().getBody();
    if (!llvm::hasSingleElement(body) || !mlir::isa<graph::ModelOp, graph::NetworkOp>(body.front()))
      throw BadInput("expected a module that holds one graph.model or graph.network, and no more");
    auto model = mlir::dyn_cast<graph::ModelOp>(body.front());
    CompileOptions options = compileOptions(/*isNetwork=*/!model);
    if (model)
      graph::refuseLowered(model);
    else if (options.gpus != 1)
      throw BadInput("it runs on tensors, and --tensor-parallel is for decoders");
    auto builder = mlir::OpBuilder::atBlockEnd(&body);
    createProgram(builder, body.front().getLoc(),
                  options.resolved(model ? model.getContextLengthAttr().getInt() : 1), !model)
        .getBody()
        ->push_back(body.front().clone());
    return mlir::success();
  }
};

} // namespace

std::unique_ptr<mlir::Pass> createStartProgram() { return std::make_unique<StartProgram>(); }

std::unique_ptr<mlir::Pass> createStartProgram(const CompileOptions &options) {
  return std::make_unique<StartProgram>(options);
}

} // namespace mpk
