// The verifiers of the ops that compute each row from itself alone.

#include "ir/graph/Expectations.h"

using namespace mlir;

namespace mpk::graph {
namespace {

template <typename Op>
LogicalResult verifyActivation(Op op, std::optional<Activation> function) {
  if ((function == Activation::SoftCap) != bool(op.getCapAttr()))
    return op.emitOpError("expected a cap with soft_cap, and with no other function");
  if ((function == Activation::Scale) != bool(op.getFactorAttr()))
    return op.emitOpError("expected a factor with scale, and with no other function");
  return success();
}

} // namespace

LogicalResult PositionsOp::verify() { return expectWidth(*this, "a result", getResult(), 1); }

LogicalResult TokensOp::verify() {
  if (!getType().isDynamicDim(0) || getType().getEncoding())
    return emitOpError("expected the type tensor<?xi32>, found ") << getType();
  // The tokens have no buffer for a formula to read.
  for (Operation *user : (*this)->getUsers())
    if (!isa<EmbeddingOp>(user))
      return emitOpError("expected only embeddings to use it, found ") << user->getName();
  return success();
}

LogicalResult EmbeddingOp::verify() {
  if (Value positions = getPositions();
      positions && (failed(expectRank(*this, "positions", positions, 2)) ||
                    failed(expectWidth(*this, "positions", positions, widthOf(getResult())))))
    return failure();
  return failure(failed(expectRank(*this, "a table", getTable(), 2)) ||
                 failed(expectWidth(*this, "a result", getResult(), widthOf(getTable()))));
}

LogicalResult RmsNormOp::verify() {
  return failure(
      failed(expectRank(*this, "a weight", getWeight(), 1)) ||
      failed(expectDivisor(*this, "a weight's width", widthOf(getWeight()), "input", getInput())) ||
      failed(expectWidth(*this, "a residual", getResidual(), widthOf(getInput()))));
}

LogicalResult LayerNormOp::verify() {
  return failure(failed(expectShape(*this, "a weight", getWeight(), {widthOf(getInput())})) ||
                 failed(expectShape(*this, "a bias", getBias(), {widthOf(getInput())})));
}

LogicalResult ActivationOp::verify() { return verifyActivation(*this, getFunction()); }

LogicalResult ExpertsOp::verify() {
  int64_t experts = widthOf(getRouter());
  int64_t width = widthOf(getInput());
  if (experts > kMaxExperts)
    return emitOpError("expected at most ") << kMaxExperts << " experts, found " << experts;
  if (int64_t most = std::min(experts, kMaxTopK); std::cmp_greater(getTopK(), most))
    return emitOpError("expected a top_k of at most ") << most << ", found " << getTopK();
  if (getFunction() == Activation::SoftCap || getFunction() == Activation::Scale)
    return emitOpError("expected silu, relu, gelu or gelu_tanh, found ")
           << stringifyActivation(getFunction());
  if (failed(expectRank(*this, "a down", getDown(), 2)))
    return failure();
  int64_t hidden = widthOf(getDown());
  return failure(
      failed(expectShape(*this, "a gate_up", getGateUp(), {experts * 2 * hidden, width})) ||
      failed(expectShape(*this, "a down", getDown(), {experts * width, hidden})) ||
      failed(expectWidth(*this, "a residual", getResidual(), width)));
}

LogicalResult LinearOp::verify() {
  if (failed(expectRank(*this, "a weight", getWeight(), 2)))
    return failure();
  if (getGateBias() && !getGate())
    return emitOpError("expected a gate with a gate_bias, found none");
  if (int(bool(getNormBias())) + int(getUnitOffset()) > int(bool(getNorm())))
    return emitOpError("expected a norm with a norm_bias or a unit_offset, and not both");
  if (getGate() && getGate().getType() != getWeight().getType())
    return emitOpError("expected a gate of type ")
           << getWeight().getType() << ", found " << getGate().getType();
  int64_t inputs = widthOf(getInput());
  int64_t outputs = tensorTypeOf(getWeight()).getDimSize(0);
  return failure(failed(expectShape(*this, "a weight", getWeight(), {outputs, inputs})) ||
                 failed(expectShape(*this, "a bias", getBias(), {outputs})) ||
                 failed(expectShape(*this, "a norm", getNorm(), {inputs})) ||
                 failed(expectShape(*this, "a norm_bias", getNormBias(), {inputs})) ||
                 failed(verifyActivation(*this, getActivation())) ||
                 failed(expectShape(*this, "a gate_bias", getGateBias(), {outputs})) ||
                 failed(expectWidth(*this, "a residual", getResidual(), outputs)) ||
                 failed(expectWidth(*this, "a result", getResult(), outputs)) ||
                 failed(expectEpsilon(*this, getEpsilonAttr(), getNorm() != nullptr)));
}

} // namespace mpk::graph
