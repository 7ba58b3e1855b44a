// Each rule changes one op in place and leaves the ops it drew in without users.
// Sorting after each rule removes those, and restores dominance.

#include "passes/Passes.h"
#include "passes/graph/Fusion.h"
#include "passes/graph/Weights.h"
#include "runtime/support/Error.h"

#include <mlir/Pass/Pass.h>

using namespace mlir;

namespace mpk {
#define GEN_PASS_DEF_FUSE
#include "passes/Passes.h.inc"
} // namespace mpk

namespace mpk::graph {
namespace {

/// The op that defines `value`, if it is an `Op` and has no other use.
template <typename Op>
Op soleSource(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : nullptr;
}

bool isAffine(LinearOp op) { return op && !op.getActivation() && !op.getGate(); }

/// Rotary has no task of its own, so even one that several attentions share is drawn into each.
void fuseRotary(AttentionOp op) {
  auto query = op.getQuery().getDefiningOp<RotaryOp>();
  auto key = op.getKey().getDefiningOp<RotaryOp>();
  if (!query || !key || query.getFrequencies() != key.getFrequencies() ||
      query.getHeadSize() != op.getHeadSize() || key.getHeadSize() != op.getHeadSize())
    return;
  op.getQueryMutable().set(query.getInput());
  op.getKeyMutable().set(key.getInput());
  op.setRotaryAttr(query.getFrequencies());
}

void fuseHeadNorms(AttentionOp op) {
  auto drawIn = [&](OpOperand &heads, MutableOperandRange weight) {
    auto norm = soleSource<RmsNormOp>(heads.get());
    if (!norm || std::cmp_not_equal(widthOf(norm.getWeight()), op.getHeadSize()) ||
        (op.getEpsilonAttr() && (op.getEpsilonAttr() != norm.getEpsilonAttr() ||
                                 op.getUnitOffset() != norm.getUnitOffset())))
      return;
    op.setUnitOffset(norm.getUnitOffset());
    heads.set(norm.getInput());
    weight.assign(norm.getWeight());
    op.setEpsilonAttr(norm.getEpsilonAttr());
  };
  drawIn(op.getQueryMutable(), op.getQueryNormMutable());
  drawIn(op.getKeyMutable(), op.getKeyNormMutable());
}

/// Runs before residuals are fused, so a linear that uses the norm has it as its input. Experts
/// need the norm as a task, which can run beside their router if that has it fused.
template <typename Norm>
void fuseRowNorm(Norm norm) {
  if (widthOf(norm.getWeight()) != widthOf(norm.getInput()) ||
      !llvm::all_of(norm->getUsers(), llvm::IsaPred<LinearOp, ExpertsOp>))
    return;
  for (Operation *user : llvm::to_vector(norm->getUsers())) {
    auto linear = dyn_cast<LinearOp>(user);
    if (!linear || linear.getNorm())
      continue;
    linear.getInputMutable().set(norm.getInput());
    linear.getNormMutable().assign(norm.getWeight());
    linear.setEpsilonAttr(norm.getEpsilonAttr());
    if constexpr (std::is_same_v<Norm, LayerNormOp>)
      linear.getNormBiasMutable().assign(norm.getBias());
    else
      linear.setUnitOffset(norm.getUnitOffset());
  }
}

void fuseActivation(ActivationOp op) {
  auto linear = soleSource<LinearOp>(op.getInput());
  if (!isAffine(linear))
    return;
  linear.setActivation(op.getFunction());
  linear.setCapAttr(op.getCapAttr());
  op.replaceAllUsesWith(linear.getResult());
}

bool haveOneInput(LinearOp a, LinearOp b) {
  return a.getInput() == b.getInput() && a.getNorm() == b.getNorm() &&
         a.getNormBias() == b.getNormBias() && a.getEpsilonAttr() == b.getEpsilonAttr() &&
         a.getUnitOffset() == b.getUnitOffset();
}

/// Reordered matrices cannot, since each may have an order of its own.
bool canShareTiles(Value gate, Value up) {
  auto first = gate.getDefiningOp<DequantizeOp>();
  auto second = up.getDefiningOp<DequantizeOp>();
  if (!first || !second)
    return !first && !second && gate.getType() == up.getType();
  try {
    return first.getType() == second.getType() && first.getFormat() == second.getFormat() &&
           !storedFormatOf(first).isReordered;
  } catch (const BadInput &) {
    // The lowering reports it.
    return false;
  }
}

void fuseGate(arith::MulFOp product) {
  auto gate = soleSource<LinearOp>(product.getLhs());
  auto up = soleSource<LinearOp>(product.getRhs());
  if (!isAffine(up))
    std::swap(gate, up);
  if (!isAffine(up) || !gate || gate.getGate() || !haveOneInput(gate, up) ||
      !canShareTiles(gate.getWeight(), up.getWeight()))
    return;
  up.getGateMutable().assign(gate.getWeight());
  if (gate.getBias())
    up.getGateBiasMutable().assign(gate.getBias());
  up.setActivation(gate.getActivation());
  up.setCapAttr(gate.getCapAttr());
  product.replaceAllUsesWith(up.getResult());
}

/// Prefers the right operand, where `unfuse` puts the op.
template <typename Op>
void fuseResidual(arith::AddFOp sum) {
  for (unsigned side : {1, 0}) {
    auto op = soleSource<Op>(sum->getOperand(side));
    if (!op || op.getResidual())
      continue;
    op.getResidualMutable().assign(sum->getOperand(1 - side));
    sum.replaceAllUsesWith(op.getResult());
    return;
  }
}

template <typename Op>
void apply(ModelOp model, void (*rule)(Op)) {
  for (Op op : model.getOps<Op>())
    rule(op);
  sortFromOutput(model);
}

} // namespace

void fuse(ModelOp model) {
  unfuse(model);
  apply(model, fuseRotary);
  apply(model, fuseHeadNorms);
  apply(model, fuseRowNorm<RmsNormOp>);
  apply(model, fuseRowNorm<LayerNormOp>);
  apply(model, fuseActivation);
  apply(model, fuseGate);
  apply(model, fuseResidual<ExpertsOp>);
  apply(model, fuseResidual<LinearOp>);
  apply(model, fuseResidual<RmsNormOp>);
}

namespace {

struct FusePass : impl::FuseBase<FusePass> {
  void runOnOperation() override { fuse(getOperation()); }
};

} // namespace
} // namespace mpk::graph
