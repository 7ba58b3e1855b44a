// Each rule changes a linear or an attention in place and leaves the ops it drew in without users.
// Sorting after each rule removes those, and restores dominance.

#include "passes/Passes.h"
#include "passes/graph/Fusion.h"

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
        (op.getEpsilonAttr() && op.getEpsilonAttr() != norm.getEpsilonAttr()))
      return;
    heads.set(norm.getInput());
    weight.assign(norm.getWeight());
    op.setEpsilonAttr(norm.getEpsilonAttr());
  };
  drawIn(op.getQueryMutable(), op.getQueryNormMutable());
  drawIn(op.getKeyMutable(), op.getKeyNormMutable());
}

/// Runs before residuals are fused, so a linear that uses the norm has it as its input.
void fuseRowNorm(RmsNormOp norm) {
  if (widthOf(norm.getWeight()) != widthOf(norm.getInput()) ||
      !llvm::all_of(norm->getUsers(), llvm::IsaPred<LinearOp>))
    return;
  for (Operation *user : llvm::to_vector(norm->getUsers())) {
    auto linear = cast<LinearOp>(user);
    linear.getInputMutable().set(norm.getInput());
    linear.getNormMutable().assign(norm.getWeight());
    linear.setEpsilonAttr(norm.getEpsilonAttr());
  }
}

void fuseActivation(ActivationOp op) {
  auto linear = soleSource<LinearOp>(op.getInput());
  if (!isAffine(linear))
    return;
  linear.setActivation(op.getFunction());
  op.replaceAllUsesWith(linear.getResult());
}

void fuseGate(arith::MulFOp product) {
  auto gate = soleSource<LinearOp>(product.getLhs());
  auto up = soleSource<LinearOp>(product.getRhs());
  if (!isAffine(up))
    std::swap(gate, up);
  if (!isAffine(up) || !gate || gate.getGate() || gate.getInput() != up.getInput() ||
      gate.getNorm() != up.getNorm() || gate.getEpsilonAttr() != up.getEpsilonAttr() ||
      gate.getWeight().getType() != up.getWeight().getType())
    return;
  up.getGateMutable().assign(gate.getWeight());
  if (gate.getBias())
    up.getGateBiasMutable().assign(gate.getBias());
  up.setActivation(gate.getActivation());
  product.replaceAllUsesWith(up.getResult());
}

/// Prefers the right operand, where `unfuse` puts the linear.
void fuseResidual(arith::AddFOp sum) {
  for (unsigned side : {1, 0}) {
    auto linear = soleSource<LinearOp>(sum->getOperand(side));
    if (!linear || linear.getResidual())
      continue;
    linear.getResidualMutable().assign(sum->getOperand(1 - side));
    sum.replaceAllUsesWith(linear.getResult());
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
  apply(model, fuseRowNorm);
  apply(model, fuseActivation);
  apply(model, fuseGate);
  apply(model, fuseResidual);
}

namespace {

struct FusePass : impl::FuseBase<FusePass> {
  void runOnOperation() override { fuse(getOperation()); }
};

} // namespace
} // namespace mpk::graph
