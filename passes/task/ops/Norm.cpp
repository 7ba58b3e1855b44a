#include "passes/task/ops/Ops.h"
#include "support/Arithmetic.h"

using mlir::Value;

namespace mpk {
namespace {

/// Up to this width, a warp normalises a group in one round trip.
constexpr int64_t kWidestForWarp = 256;

template <typename Norm>
void addNorm(ModelLowering &lowering, Norm norm, Value bias, Value residual, bool hasUnitOffset) {
  Operator op = lowering.start(nameAfter(norm.getWeight()), "norm",
                               {{"input", norm.getInput()},
                                {"weight", norm.getWeight()},
                                {"bias", bias},
                                {"residual", residual}});
  bool isWide = graph::widthOf(norm.getWeight()) > kWidestForWarp;
  addReal(op, "epsilon", norm.getEpsilonAttr());
  addFlag(op, "unit_offset", hasUnitOffset);
  addFlag(op, "wide", isWide);
  lowering.addResult(op, norm, lowering.narrowestTypeFor(norm));
  std::vector<Range> groups = splitEvenly(graph::widthOf(norm) / graph::widthOf(norm.getWeight()),
                                          lowering.options.workers);
  int64_t rowParts = std::min(divideUp(lowering.options.maxRows, isWide ? 2 : device::kWarps),
                              lowering.options.workers / std::ssize(groups));
  lowering.addOperator(std::move(op), groups, splitEvenly(lowering.options.maxRows, rowParts));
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
