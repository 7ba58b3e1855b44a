#include "passes/Passes.h"
#include "passes/WithCompileOptions.h"
#include "passes/graph/Fusion.h"
#include "passes/graph/Shard.h"
#include "passes/task/GenericLowering.h"
#include "passes/task/Lowering.h"

namespace mpk {

#define GEN_PASS_DEF_TILE
#include "passes/Passes.h.inc"

namespace {

void dropHead(graph::ModelOp copy) {
  graph::unfuse(copy);
  mlir::Operation *output = copy.getBody()->getTerminator();
  auto cap = output->getOperand(0).getDefiningOp<graph::ActivationOp>();
  mlir::Value logits = cap && cap.getCap() ? cap.getInput() : output->getOperand(0);
  auto head = logits.getDefiningOp<graph::LinearOp>();
  if (!head)
    throw BadInput("hidden states are the input of the output head, and this graph does not end "
                   "with a linear");
  output->setOperand(0, head.getInput());
  graph::fuse(copy);
}

mlir::FailureOr<LocatedProgram> lower(mlir::Operation *op, const CompileOptions &options) {
  if (auto network = mlir::dyn_cast<graph::NetworkOp>(op)) {
    if (options.gpus != 1)
      throw BadInput("it runs on tensors, and --tensor-parallel is for decoders");
    return lowerNetwork(network, options.resolved(1));
  }
  auto model = mlir::cast<graph::ModelOp>(op);
  graph::refuseSharded(model);
  CompileOptions resolved = options.resolved(model.getContextLengthAttr().getInt());
  // The graph itself stays whole, so that its artifact can be compiled again with other options.
  mlir::OwningOpRef<graph::ModelOp> copy = model.clone();
  if (options.hiddenStates)
    dropHead(*copy);
  if (options.gpus != 1)
    graph::shard(*copy, options.gpus, options.quantize);
  return lowerGraph(*copy, resolved);
}

struct TilePass : WithCompileOptions<impl::TileBase<TilePass>> {
  using WithCompileOptions::WithCompileOptions;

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
        !mlir::isa<graph::ModelOp, graph::NetworkOp>(module.getBody()->front()))
      return emitError(
          module.getLoc(),
          "expected a module that holds one graph.model or graph.network, and no more");
    mlir::Operation *graph = &module.getBody()->front();
    mlir::FailureOr<LocatedProgram> located =
        lower(graph, compileOptions(mlir::isa<graph::NetworkOp>(graph)));
    if (failed(located))
      return mlir::failure();
    auto builder = mlir::OpBuilder::atBlockEnd(module.getBody());
    createProgram(builder, graph->getLoc(), *located);
    return mlir::success();
  }
};

} // namespace

std::unique_ptr<mlir::Pass> createTile() { return std::make_unique<TilePass>(); }

std::unique_ptr<mlir::Pass> createTile(const CompileOptions &options) {
  return std::make_unique<TilePass>(options);
}

} // namespace mpk
