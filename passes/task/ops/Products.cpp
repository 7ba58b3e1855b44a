// Linear and experts ops.

#include "passes/task/Choices.h"
#include "passes/task/ops/Ops.h"
#include "runtime/tasks/Experts.h"

namespace mpk {
namespace {

/// One half of a mixture of experts, which lacks its input and its output.
std::pair<Operator, std::vector<Range>> startExperts(ModelLowering &lowering,
                                                     graph::ExpertsOp experts, const char *kind,
                                                     mlir::OpOperand &matrix, int64_t width) {
  Operator op = lowering.start(nameAfter(matrix.get()), kind, {{"router", experts.getRouter()}});
  op.operands.emplace_back("weight", lowering.weights.matrixOf(matrix));
  LinearChoice choice = choiceOf(
      experts, &matrix == &experts.getGateUpMutable() ? kUpChoice : kChoice, lowering.rows());
  op.parameters = choice.parameters;
  op.parameters["experts"] = graph::widthOf(experts.getRouter());
  op.parameters["top_k"] = experts.getTopKAttr().getInt();
  return {op, splitEvenly(width, choice.tasks)};
}

void lowerLinear(ModelLowering &lowering, graph::LinearOp linear) {
  Operator op =
      lowering.start(lowering.isHead(linear) ? "head" : nameAfter(linear.getWeight()), "linear",
                     {{"input", linear.getInput()},
                      {"norm", linear.getNorm()},
                      {"norm_bias", linear.getNormBias()},
                      {"bias", linear.getBias()},
                      {"gate_bias", linear.getGateBias()},
                      {"residual", linear.getResidual()}});
  LinearChoice choice = choiceOf(linear, kChoice, lowering.rows());
  op.parameters = choice.parameters;
  addMatricesAndActivation(lowering, op, linear);
  if (std::optional<uint32_t> order = lowering.weights.orderOf(linear.getWeight()))
    op.operands.emplace_back("order", *order);
  addReal(op, "epsilon", linear.getEpsilonAttr());
  addFlag(op, "unit_offset", linear.getUnitOffset());
  addFlag(op, "on_output_rows", lowering.isShareOfLogits(linear));
  lowering.addResult(op, linear, lowering.narrowestTypeFor(linear));
  lowering.addOperator(std::move(op), splitEvenly(graph::widthOf(linear), choice.tasks));
}

void lowerExperts(ModelLowering &lowering, graph::ExpertsOp experts) {
  int64_t width = graph::widthOf(experts.getDown());
  auto [up, upTiles] =
      startExperts(lowering, experts, "experts_up", experts.getGateUpMutable(), width);
  up.operands.emplace_back("input", lowering.bufferOf(experts.getInput()));
  up.parameters["activation"] = stringifyActivation(experts.getFunction()).str();
  uint32_t hidden = lowering.addOperand(
      up, "output", BufferKind::Scratch, lowering.narrowestTypeFor(experts.getDownMutable()),
      {lowering.options.maxRows, experts.getTopKAttr().getInt() * ExpertsLayout::rankPitch(width)});
  lowering.addOperator(std::move(up), upTiles);

  auto [down, downTiles] = startExperts(lowering, experts, "experts_down", experts.getDownMutable(),
                                        graph::widthOf(experts));
  down.operands.emplace_back("input", hidden);
  if (experts.getResidual())
    down.operands.emplace_back("residual", lowering.bufferOf(experts.getResidual()));
  addFlag(down, "normalises", experts.getNormalize());
  lowering.addResult(down, experts);
  lowering.addOperator(std::move(down), downTiles);
}

} // namespace

void addMatricesAndActivation(const ModelLowering &lowering, Operator &op, graph::LinearOp linear) {
  op.operands.emplace_back("weight", lowering.weights.matrixOf(linear.getWeightMutable()));
  for (mlir::OpOperand &gate : linear.getGateMutable())
    op.operands.emplace_back("gate", lowering.weights.matrixOf(gate));
  if (linear.getActivation())
    op.parameters["activation"] = stringifyActivation(*linear.getActivation()).str();
  addReal(op, "cap", linear.getCapAttr());
  addReal(op, "scale", linear.getFactorAttr());
}

void addProductsLowerings(Lowerings &lowerings) {
  lowerings.add(lowerLinear);
  lowerings.add(lowerExperts);
}

} // namespace mpk
