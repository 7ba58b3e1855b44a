// The end of a step: its logits and their greedy token, or its hidden states.

#include "passes/task/ops/Ops.h"
#include "support/Arithmetic.h"

namespace mpk {
namespace {

/// One task, since the last must follow all others.
void selectHiddenStates(ModelLowering &lowering) {
  int64_t width = graph::widthOf(lowering.logits);
  Operator op = lowering.start("select", "pointwise", {{"input", lowering.logits}});
  lowering.addOperand(op, "output", BufferKind::Output, ElementType::F32,
                      {lowering.options.maxRows, width});
  lowering.addOperator(std::move(op), {{0, width}});
}

void lowerOutput(ModelLowering &lowering, graph::OutputOp /*output*/) {
  if (lowering.options.hiddenStates)
    return selectHiddenStates(lowering);
  if (lowering.program().buffers[lowering.bufferOf(lowering.logits)].kind != BufferKind::Output)
    addPointwise(lowering, lowering.start("select", "pointwise", {{"input", lowering.logits}}),
                 lowering.logits);

  int64_t trips = divideUp(graph::widthOf(lowering.logits), device::kThreads);
  int64_t partWidth =
      std::min<int64_t>(divideUp(trips, lowering.options.workers), 8) * device::kThreads;
  int64_t parts = divideUp(graph::widthOf(lowering.logits), partWidth);
  Operator part = lowering.start("candidates", "argmax_part", {{"input", lowering.logits}});
  part.parameters["part_width"] = partWidth;
  uint32_t candidates = lowering.addOperand(part, "output", BufferKind::Scratch, ElementType::I32,
                                            {lowering.options.maxRows, 2 * parts});
  lowering.addOperator(std::move(part), splitEvenly(parts, lowering.options.workers));

  Operator choice = lowering.start("token", "argmax", {});
  choice.operands.emplace_back("input", candidates);
  lowering.addOperand(choice, "output", BufferKind::Output, ElementType::I32,
                      {lowering.options.maxRows, 2});
  lowering.addOperator(std::move(choice), {{0, 1}});
}

} // namespace

void addOutputLowerings(Lowerings &lowerings) { lowerings.add(lowerOutput); }

} // namespace mpk
