#include "ir/graph/GraphBuilder.h"
#include "passes/Passes.h"
#include "passes/graph/Fusion.h"
#include "passes/task/Choices.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

#define GEN_PASS_DEF_SELECTOUTPUTS
#include "passes/Passes.h.inc"

namespace {

void requireFreeName(graph::OutputOp output, std::string_view flag) {
  if (llvm::is_contained(llvm::make_first_range(output.getNamedOutputs()), kHiddenStates))
    throw BadInput(
        "the graph has an output named hidden_states already; rename it, or leave out {}", flag);
}

/// The input of a fused graph's output head. A norm that is fused into the head is computed again,
/// so that the logits keep their bits.
mlir::Value addHiddenStates(graph::OutputOp output) {
  auto scales = [](std::optional<graph::Activation> function) {
    return !function || function == graph::Activation::SoftCap ||
           function == graph::Activation::Scale;
  };
  mlir::Value logits = output.getLogits();
  if (auto last = logits.getDefiningOp<graph::ActivationOp>(); last && scales(last.getFunction()))
    logits = last.getInput();
  auto head = logits.getDefiningOp<graph::LinearOp>();
  if (!head || head.getGate() || head.getResidual() || !scales(head.getActivation()))
    throw BadInput("hidden states are the input of the output head, and this graph does not end "
                   "with a linear");
  if (!head.getNorm())
    return head.getInput();
  graph::GraphBuilder builder(head.getLoc(), output);
  float epsilon = head.getEpsilonAttr().getValue().convertToFloat();
  return head.getNormBias()
             ? builder.layerNorm(head.getInput(), head.getNorm(), head.getNormBias(), epsilon)
             : builder.rmsNorm(head.getInput(), head.getNorm(), epsilon, head.getUnitOffset());
}

void dropHead(graph::ModelOp model) {
  requireFreeName(model.getOutput(), "--hidden-states");
  graph::fuse(model);
  model.getOutput().getLogitsMutable().set(addHiddenStates(model.getOutput()));
  graph::fuse(model);
  model->setAttr(kHeadless, mlir::UnitAttr::get(model.getContext()));
}

void keepHiddenStates(graph::ModelOp model) {
  graph::OutputOp output = model.getOutput();
  requireFreeName(output, "--keep-hidden-states");
  output.addNamedOutput(kHiddenStates, addHiddenStates(output));
  model->setAttr(kKeepsHiddenStates, mlir::UnitAttr::get(model.getContext()));
}

void selectOutputs(graph::ModelOp model, const CompileOptions &options) {
  if (options.hiddenStates && !model->hasAttr(kHeadless))
    dropHead(model);
  else if (options.keepHiddenStates && !model->hasAttr(kKeepsHiddenStates))
    keepHiddenStates(model);
}

struct SelectOutputs : impl::SelectOutputsBase<SelectOutputs> {
  void runOnOperation() override {
    if (failed(withModel(getOperation(), selectOutputs)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
