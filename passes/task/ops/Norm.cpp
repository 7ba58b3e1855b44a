#include "passes/task/ops/Ops.h"
#include "support/Arithmetic.h"

using mlir::Value;

namespace mpk {
namespace {

/// Up to this width, a warp normalises a group in one round trip.
constexpr int64_t kWidestForWarp = 256;

template <typename Norm>
void addNorm(ModelLowering &lowering, Norm norm, Value bias, Value residual, bool hasUnitOffset) {
  // The task that stages a prompt's rows takes several at once.
  bool stages = lowering.isPrompt() && graph::widthOf(norm) == graph::widthOf(norm.getWeight());
  Operator op = lowering.start(nameAfter(norm.getWeight()), stages ? "stage" : "norm",
                               {{"input", norm.getInput()},
                                {stages ? "norm" : "weight", norm.getWeight()},
                                {stages ? "norm_bias" : "bias", bias},
                                {"residual", residual}});
  bool isWide = graph::widthOf(norm.getWeight()) > kWidestForWarp;
  addReal(op, "epsilon", norm.getEpsilonAttr());
  addFlag(op, "unit_offset", hasUnitOffset);
  lowering.addResult(op, norm, lowering.narrowestTypeFor(norm));
  if (stages)
    return lowering.addTeam(std::move(op), lowering.teamFor(norm));
  addFlag(op, "wide", isWide);
  std::vector<Range> groups = splitEvenly(graph::widthOf(norm) / graph::widthOf(norm.getWeight()),
                                          lowering.options.workers);
  int64_t rowParts = std::min(divideUp(lowering.bufferRows(), isWide ? 2 : device::kWarps),
                              lowering.options.workers / std::ssize(groups));
  lowering.addOperator(std::move(op), groups, splitEvenly(lowering.bufferRows(), rowParts));
}

void lowerRmsNorm(ModelLowering &lowering, graph::RmsNormOp norm) {
  addNorm(lowering, norm, {}, norm.getResidual(), norm.getUnitOffset());
}

void lowerLayerNorm(ModelLowering &lowering, graph::LayerNormOp norm) {
  addNorm(lowering, norm, norm.getBias(), {}, false);
}

} // namespace

void addNormLowerings(Lowerings &lowerings) {
  lowerings.add(lowerRmsNorm);
  lowerings.add(lowerLayerNorm);
}

} // namespace mpk
