#include "passes/Passes.h"
#include "passes/graph/Fusion.h"
#include "passes/graph/Weights.h"

#include <mlir/IR/PatternMatch.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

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

/// Rotary has no task of its own, so even one that several attentions share is fused into each.
LogicalResult fuseRotary(AttentionOp op, PatternRewriter &rewriter) {
  auto query = op.getQuery().getDefiningOp<RotaryOp>();
  auto key = op.getKey().getDefiningOp<RotaryOp>();
  if (op.getRotary() || !query || !key || query.getFrequencies() != key.getFrequencies() ||
      query.getHeadSize() != op.getHeadSize() || key.getHeadSize() != op.getHeadSize())
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getQueryMutable().set(query.getInput());
    op.getKeyMutable().set(key.getInput());
    op.setRotaryAttr(query.getFrequencies());
  });
  return success();
}

LogicalResult fuseHeadNorm(AttentionOp op, PatternRewriter &rewriter) {
  auto fuseInto = [&](OpOperand &heads, MutableOperandRange weight) {
    auto norm = soleSource<RmsNormOp>(heads.get());
    if (!norm || !weight.empty() ||
        std::cmp_not_equal(widthOf(norm.getWeight()), op.getHeadSize()) ||
        (op.getEpsilonAttr() && (op.getEpsilonAttr() != norm.getEpsilonAttr() ||
                                 op.getUnitOffset() != norm.getUnitOffset())))
      return false;
    rewriter.modifyOpInPlace(op, [&] {
      op.setUnitOffset(norm.getUnitOffset());
      heads.set(norm.getInput());
      weight.assign(norm.getWeight());
      op.setEpsilonAttr(norm.getEpsilonAttr());
    });
    return true;
  };
  return success(fuseInto(op.getQueryMutable(), op.getQueryNormMutable()) ||
                 fuseInto(op.getKeyMutable(), op.getKeyNormMutable()));
}

/// Experts need the norm as a task, which can run beside their router if that has it fused.
template <typename Norm>
LogicalResult fuseRowNorm(LinearOp op, PatternRewriter &rewriter) {
  auto norm = op.getInput().getDefiningOp<Norm>();
  if (!norm || op.getNorm() || widthOf(norm.getWeight()) != widthOf(norm.getInput()) ||
      !llvm::all_of(norm->getUsers(), llvm::IsaPred<LinearOp, ExpertsOp>))
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getInputMutable().set(norm.getInput());
    op.getNormMutable().assign(norm.getWeight());
    op.setEpsilonAttr(norm.getEpsilonAttr());
    if constexpr (std::is_same_v<Norm, LayerNormOp>)
      op.getNormBiasMutable().assign(norm.getBias());
    else
      op.setUnitOffset(norm.getUnitOffset());
  });
  return success();
}

/// `producer`, once changed, takes the place of its only user, where all that it needs is defined.
void absorb(PatternRewriter &rewriter, Operation *producer, Operation *user,
            function_ref<void()> change) {
  rewriter.moveOpBefore(producer, user);
  rewriter.modifyOpInPlace(producer, change);
  rewriter.replaceOp(user, producer);
}

LogicalResult fuseActivation(ActivationOp op, PatternRewriter &rewriter) {
  auto linear = soleSource<LinearOp>(op.getInput());
  if (!isAffine(linear))
    return failure();
  absorb(rewriter, linear, op, [&] {
    linear.setActivation(op.getFunction());
    linear.setCapAttr(op.getCapAttr());
    linear.setFactorAttr(op.getFactorAttr());
  });
  return success();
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
  return first.getType() == second.getType() && first.getFormat() == second.getFormat() &&
         !first.getFormat().getValue().isReordered;
}

LogicalResult fuseGate(arith::MulFOp product, PatternRewriter &rewriter) {
  auto gate = soleSource<LinearOp>(product.getLhs());
  auto up = soleSource<LinearOp>(product.getRhs());
  if (!isAffine(up))
    std::swap(gate, up);
  if (!isAffine(up) || !gate || gate.getGate() || !haveOneInput(gate, up) ||
      !canShareTiles(gate.getWeight(), up.getWeight()))
    return failure();
  absorb(rewriter, up, product, [&] {
    up.getGateMutable().assign(gate.getWeight());
    if (gate.getBias())
      up.getGateBiasMutable().assign(gate.getBias());
    up.setActivation(gate.getActivation());
    up.setCapAttr(gate.getCapAttr());
    up.setFactorAttr(gate.getFactorAttr());
  });
  return success();
}

/// Prefers the right operand, where `unfuse` puts the op.
template <typename Op>
LogicalResult fuseResidual(arith::AddFOp sum, PatternRewriter &rewriter) {
  for (unsigned side : {1, 0}) {
    auto op = soleSource<Op>(sum->getOperand(side));
    if (!op || op.getResidual())
      continue;
    absorb(rewriter, op, sum, [&] { op.getResidualMutable().assign(sum->getOperand(1 - side)); });
    return success();
  }
  return failure();
}

/// Of the patterns for one op, the first that matches is applied.
template <typename... Ops>
void applyPatterns(ModelOp model, LogicalResult (*...patterns)(Ops, PatternRewriter &)) {
  RewritePatternSet set(model.getContext());
  unsigned benefit = sizeof...(patterns);
  (set.add(patterns, benefit--), ...);
  // Folding would change the formulas.
  auto config = GreedyRewriteConfig()
                    .setUseTopDownTraversal()
                    .enableFolding(false)
                    .enableConstantCSE(false)
                    .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // Each pattern fills an operand that was absent, so they come to an end.
  (void)applyPatternsGreedily(model, std::move(set), config);
}

} // namespace

void fuse(ModelOp model) {
  unfuse(model);
  // A fused op applies its parts in this order, so an earlier part cannot join after a later one.
  applyPatterns(model, fuseRotary);
  applyPatterns(model, fuseHeadNorm);
  applyPatterns(model, fuseRowNorm<RmsNormOp>, fuseRowNorm<LayerNormOp>, fuseActivation);
  applyPatterns(model, fuseGate);
  applyPatterns(model, fuseResidual<ExpertsOp>, fuseResidual<LinearOp>, fuseResidual<RmsNormOp>);
  sortFromOutput(model);
}

namespace {

struct FusePass : impl::FuseBase<FusePass> {
  void runOnOperation() override { fuse(getOperation()); }
};

} // namespace
} // namespace mpk::graph
