#include "ir/graph/GraphBuilder.h"
#include "passes/graph/Fusion.h"

#include <mlir/IR/Dominance.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

using namespace mlir;

namespace mpk::graph {
namespace {

std::optional<float> numberOf(FloatAttr attribute) {
  return attribute ? std::optional(attribute.getValue().convertToFloat()) : std::nullopt;
}

template <typename Op>
Value normalize(GraphBuilder &builder, Op op, Value input, Value weight, Value bias = {}) {
  if (!weight)
    return input;
  float epsilon = op.getEpsilonAttr().getValue().convertToFloat();
  Value norm = bias ? builder.layerNorm(input, weight, bias, epsilon)
                    : builder.rmsNorm(input, weight, epsilon, op.getUnitOffset());
  // Experts keep the norm that this was a copy of. Merging the two then keeps its location.
  norm.getDefiningOp()->setLoc(builder.getUnknownLoc());
  return norm;
}

/// For an op into which nothing else is fused.
template <typename Op>
Value expand(GraphBuilder &builder, Op op) {
  auto plain = cast<Op>(builder.clone(*op));
  plain.getResidualMutable().clear();
  return op.getResidual() ? builder.add(op.getResidual(), plain) : plain.getResult();
}

Value expand(GraphBuilder &builder, LinearOp op) {
  Value input = normalize(builder, op, op.getInput(), op.getNorm(), op.getNormBias());
  auto activate = [&](Value value) {
    return op.getActivation()
               ? builder.activation(value, *op.getActivation(), numberOf(op.getCapAttr()),
                                    numberOf(op.getFactorAttr()))
               : value;
  };
  Value result = builder.linear(input, op.getWeight(), op.getBias());
  if (op.getGate())
    result = builder.mul(activate(builder.linear(input, op.getGate(), op.getGateBias())), result);
  else
    result = activate(result);
  return op.getResidual() ? builder.add(op.getResidual(), result) : result;
}

Value expand(GraphBuilder &builder, AttentionOp op) {
  auto prepare = [&](Value heads, Value norm) {
    heads = normalize(builder, op, heads, norm);
    return op.getRotary() ? builder.rotary(heads, op.getHeadSize(), op.getRotaryAttr()) : heads;
  };
  Value query = prepare(op.getQuery(), op.getQueryNorm());
  Value key = prepare(op.getKey(), op.getKeyNorm());
  return builder.attention(query, key, op.getValue(), op.getHeadSize(),
                           {numberOf(op.getScaleAttr()), op.getWindow(),
                            numberOf(op.getSoftCapAttr()), op.getNarrowCache()});
}

template <typename Op>
void expandAll(ModelOp model) {
  for (Op op : llvm::make_early_inc_range(model.getOps<Op>())) {
    GraphBuilder builder(op.getLoc(), op);
    op.getResult().replaceAllUsesWith(expand(builder, op));
    op.erase();
  }
}

} // namespace

void sortFromOutput(ModelOp model) {
  Block *body = model.getBody();
  DenseSet<Operation *> needed;
  // An explicit stack, since a graph may be deeper than the call stack.
  SmallVector<std::pair<Operation *, SmallVector<Value>>> path;
  auto enter = [&](Operation *op) {
    path.emplace_back(op, llvm::to_vector(llvm::reverse(valuesUsedBy(op))));
  };
  for (enter(body->getTerminator()); !path.empty();) {
    auto &[op, unvisited] = path.back();
    if (unvisited.empty()) {
      op->moveBefore(body, body->end());
      needed.insert(op);
      path.pop_back();
    } else if (Operation *source = unvisited.pop_back_val().getDefiningOp();
               !needed.contains(source)) {
      enter(source);
    }
  }
  while (!needed.contains(&body->front())) {
    body->front().dropAllUses();
    body->front().erase();
  }
}

void unfuse(ModelOp model) {
  expandAll<RmsNormOp>(model);
  expandAll<ExpertsOp>(model);
  expandAll<LinearOp>(model);
  expandAll<AttentionOp>(model);
  // Annotations mean nothing here, and would keep equal ops apart.
  for (Operation &op : model.getOps())
    if (!isGeneric(&op))
      op.setDiscardableAttrs(DictionaryAttr::get(model.getContext()));
  // Of equal ops the first stays, so the order must be canonical already.
  sortFromOutput(model);
  IRRewriter rewriter(model.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, model);
  sortFromOutput(model);
  for (Operation &op : model.getOps())
    if (isa<RmsNormOp, LayerNormOp>(op) && isa<UnknownLoc>(op.getLoc()))
      op.setLoc(op.user_begin()->getLoc());
}

} // namespace mpk::graph
