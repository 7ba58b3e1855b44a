#include "passes/Passes.h"
#include "passes/graph/Fusion.h"
#include "passes/task/Choices.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

#define GEN_PASS_DEF_SELECTOUTPUTS
#include "passes/Passes.h.inc"

namespace {

void dropHead(graph::ModelOp model) {
  graph::unfuse(model);
  mlir::Operation *output = model.getBody()->getTerminator();
  mlir::Value logits = output->getOperand(0);
  if (auto last = logits.getDefiningOp<graph::ActivationOp>();
      last && (last.getCap() || last.getFactor()))
    logits = last.getInput();
  auto head = logits.getDefiningOp<graph::LinearOp>();
  if (!head)
    throw BadInput("hidden states are the input of the output head, and this graph does not end "
                   "with a linear");
  output->setOperand(0, head.getInput());
  graph::fuse(model);
  model->setAttr(kHeadless, mlir::UnitAttr::get(model.getContext()));
}

struct SelectOutputs : impl::SelectOutputsBase<SelectOutputs> {
  void runOnOperation() override {
    auto select = [](mlir::Operation *graph, const CompileOptions &options) {
      if (auto model = mlir::dyn_cast<graph::ModelOp>(graph);
          model && options.hiddenStates && !model->hasAttr(kHeadless))
        dropHead(model);
      return mlir::success();
    };
    if (failed(withGraph(getOperation(), select)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
