#include "passes/Passes.h"
#include "passes/task/Lowering.h"

namespace mpk {

#define GEN_PASS_DEF_TILE
#include "passes/Passes.h.inc"

namespace {

struct TilePass : impl::TileBase<TilePass> {
  TilePass() = default;
  explicit TilePass(const CompileOptions &options) : givenOptions(options) {}

  void runOnOperation() override {
    try {
      if (failed(tile()))
        signalPassFailure();
    } catch (const Error &error) {
      emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

  mlir::LogicalResult tile() {
    mlir::ModuleOp module = getOperation();
    if (!llvm::hasSingleElement(*module.getBody()) ||
        !mlir::isa<graph::ModelOp>(module.getBody()->front()))
      return emitError(module.getLoc(), "expected a module that holds one graph.model and no more");
    auto model = mlir::cast<graph::ModelOp>(module.getBody()->front());
    CompileOptions options =
        givenOptions ? *givenOptions : CompileOptions{findTarget(target), workers,  maxRows,
                                                      maxContext,         pageSize, precise};
    mlir::FailureOr<LocatedProgram> located =
        lowerGraph(model, options.resolved(model.getContextLengthAttr().getInt()));
    if (failed(located))
      return mlir::failure();
    auto builder = mlir::OpBuilder::atBlockEnd(module.getBody());
    createProgram(builder, model.getLoc(), *located);
    return mlir::success();
  }

  std::optional<CompileOptions> givenOptions;
};

} // namespace

std::unique_ptr<mlir::Pass> createTile() { return std::make_unique<TilePass>(); }

std::unique_ptr<mlir::Pass> createTile(const CompileOptions &options) {
  return std::make_unique<TilePass>(options);
}

} // namespace mpk
