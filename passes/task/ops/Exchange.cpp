#include "passes/task/ops/Ops.h"

using mlir::Value;

namespace mpk {
namespace {

/// Sharding puts an exchange right after the op that makes its input. It has that op's tiles, so
/// each is sent as soon as it is done.
void addExchange(ModelLowering &lowering, Value input, const char *kind,
                 ModelLowering::Roles addends, Value result) {
  const Plan &plan = lowering.builder.plan();
  std::string name = plan.operators.back().name;
  std::vector<Range> tiles;
  for (auto task = plan.tasks.rbegin();
       task != plan.tasks.rend() && task->source + 1 == plan.operators.size(); ++task)
    tiles.insert(tiles.begin(), task->tile[0]);
  // A prompt's tasks take rows instead, unless those are the few of its outputs.
  bool areOutputs = lowering.isShareOfLogits(input);
  std::vector<Range> rows = {{0, 1}};
  if (lowering.isPrompt()) {
    tiles = splitEvenly(graph::widthOf(input), areOutputs ? lowering.teamFor(input) : 1);
    if (!areOutputs)
      rows = splitEvenly(lowering.rows(), lowering.teamFor(input));
  }

  Operator send = lowering.start(name + ".send", "send", {{"input", input}});
  addFlag(send, "on_output_rows", areOutputs);
  uint32_t inbox = lowering.addOperand(send, "inbox", BufferKind::Inbox, ElementType::F32,
                                       {lowering.bufferRows(areOutputs), graph::widthOf(input)});
  lowering.addOperator(std::move(send), tiles, rows);

  Operator receive = lowering.start(fmt::format("{}.{}", name, kind), kind, addends);
  receive.operands.emplace_back("inbox", inbox);
  lowering.addResult(receive, result);
  lowering.addOperator(std::move(receive), tiles, rows);
}

void lowerAllReduce(ModelLowering &lowering, graph::AllReduceOp sum) {
  addExchange(lowering, sum.getInput(), "reduce",
              {{"bias", sum.getBias()}, {"residual", sum.getResidual()}}, sum);
}

void lowerAllGather(ModelLowering &lowering, graph::AllGatherOp gather) {
  addExchange(lowering, gather.getInput(), "gather", {{"residual", gather.getResidual()}}, gather);
}

} // namespace

void addExchangeLowerings(Lowerings &lowerings) {
  lowerings.add(lowerAllReduce);
  lowerings.add(lowerAllGather);
}

} // namespace mpk
