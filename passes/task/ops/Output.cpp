// The end of a step: its named outputs, and its logits and their greedy token.

#include "passes/task/ops/Ops.h"
#include "support/Arithmetic.h"

namespace mpk {
namespace {

/// Copies the rows that a step asks for to where its caller wants them.
void addPort(ModelLowering &lowering, const std::string &operatorName, llvm::StringRef port,
             mlir::Value value, int64_t tasks) {
  int64_t width = graph::widthOf(value);
  Operator op = lowering.start(operatorName, "pointwise", {{"input", value}});
  uint32_t buffer = lowering.addOperand(op, "output", BufferKind::Output, ElementType::F32,
                                        {lowering.options.maxRows, width});
  lowering.builder.buffer(buffer).port = port;
  lowering.addOperator(std::move(op), splitEvenly(width, tasks));
}

void lowerOutput(ModelLowering &lowering, graph::OutputOp output) {
  for (auto [name, value] : output.getNamedOutputs())
    addPort(lowering, "output." + name.str(), name, value,
            std::min(lowering.options.workers, divideUp(graph::widthOf(value), device::kThreads)));
  // One task, since the last must follow all others.
  if (lowering.options.hiddenStates)
    return addPort(lowering, "select", kHiddenStates, lowering.logits, 1);
  if (lowering.program().buffers[lowering.bufferOf(lowering.logits)].kind != BufferKind::Output) {
    int64_t width = graph::widthOf(lowering.logits);
    Operator select = lowering.start("select", "pointwise", {{"input", lowering.logits}});
    lowering.buffers[lowering.logits] = lowering.addOperand(
        select, "output", BufferKind::Output, ElementType::F32, {lowering.options.maxRows, width});
    lowering.addOperator(std::move(select), splitByTrips(lowering, lowering.logits));
  }

  int64_t trips = divideUp(graph::widthOf(lowering.logits), device::kThreads);
  int64_t partWidth =
      std::min<int64_t>(divideUp(trips, lowering.options.workers), 8) * device::kThreads;
  int64_t parts = divideUp(graph::widthOf(lowering.logits), partWidth);
  Operator part = lowering.start("candidates", "argmax_part", {{"input", lowering.logits}});
  part.parameters["part_width"] = partWidth;
  // The sampler reads them after a step of any plan.
  uint32_t candidates = lowering.builder.addCommonOperand(lowering.location, part.name + ".output",
                                                          BufferKind::Scratch, ElementType::I32,
                                                          {lowering.options.maxRows, 2 * parts});
  part.operands.emplace_back("output", candidates);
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
