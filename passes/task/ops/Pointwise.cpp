// The ops whose tasks are only a range of columns.

#include "passes/task/ops/Ops.h"
#include "support/Arithmetic.h"

using mlir::Value;

namespace mpk {
namespace {

/// What one warp of the embedding or pointwise task has in flight.
constexpr int64_t kColumnsPerTrip = 128;

void addPointwise(ModelLowering &lowering, Operator op, Value result) {
  lowering.addResult(op, result);
  lowering.addMapping(std::move(op), result, splitByTrips(lowering, result));
}

void lowerEmbedding(ModelLowering &lowering, graph::EmbeddingOp embedding) {
  Operator op =
      lowering.start("embedding", "embedding",
                     {{"table", embedding.getTable()}, {"positions", embedding.getPositions()}});
  addReal(op, "scale", embedding.getScaleAttr());
  addPointwise(lowering, std::move(op), embedding);
}

void lowerPositions(ModelLowering &lowering, graph::PositionsOp positions) {
  if (lowering.options.maxContext > lowering.modelContext)
    throw BadInput("--max-context is {}, and the model has only {} positions",
                   lowering.options.maxContext, lowering.modelContext);
  Operator op = lowering.start("positions", "positions", {});
  lowering.addResult(op, positions);
  lowering.addOperator(std::move(op), {{0, 1}});
}

void lowerActivation(ModelLowering &lowering, graph::ActivationOp activation) {
  std::string function = stringifyActivation(activation.getFunction()).str();
  Operator op = lowering.start(function, "pointwise", {{"input", activation.getInput()}});
  op.parameters["activation"] = function;
  addReal(op, "cap", activation.getCapAttr());
  addReal(op, "scale", activation.getFactorAttr());
  addPointwise(lowering, std::move(op), activation);
}

void lowerAddF(ModelLowering &lowering, mlir::arith::AddFOp add) {
  Operator op =
      lowering.start("add", "pointwise", {{"input", add.getLhs()}, {"addend", add.getRhs()}});
  addPointwise(lowering, std::move(op), add);
}

void lowerMulF(ModelLowering &lowering, mlir::arith::MulFOp mul) {
  Operator op =
      lowering.start("mul", "pointwise", {{"input", mul.getLhs()}, {"factor", mul.getRhs()}});
  addPointwise(lowering, std::move(op), mul);
}

} // namespace

std::vector<Range> splitByTrips(const ModelLowering &lowering, Value value) {
  int64_t width = graph::widthOf(value);
  return splitEvenly(width, std::min(lowering.options.workers, divideUp(width, kColumnsPerTrip)));
}

void addPointwiseLowerings(Lowerings &lowerings) {
  lowerings.add(lowerEmbedding);
  lowerings.add(lowerPositions);
  lowerings.add(lowerActivation);
  lowerings.add(lowerAddF);
  lowerings.add(lowerMulF);
}

} // namespace mpk
