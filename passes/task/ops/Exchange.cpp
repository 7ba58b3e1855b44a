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

  Operator send = lowering.start(name + ".send", "send", {{"input", input}});
  addFlag(send, "on_output_rows", lowering.isShareOfLogits(input));
  uint32_t inbox = lowering.addOperand(send, "inbox", BufferKind::Inbox, ElementType::F32,
                                       {lowering.options.maxRows, graph::widthOf(input)});
  lowering.addOperator(std::move(send), tiles);

  Operator receive = lowering.start(fmt::format("{}.{}", name, kind), kind, addends);
  receive.operands.emplace_back("inbox", inbox);
  lowering.addResult(receive, result);
  lowering.addOperator(std::move(receive), tiles);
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
