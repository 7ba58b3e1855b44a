#include "ir/graph/GraphBuilder.h"

#include <cmath>
#include <mlir/IR/Verifier.h>

using namespace mlir;

namespace mpk::graph {

GraphBuilder::GraphBuilder(MLIRContext &context)
    : ImplicitLocOpBuilder(UnknownLoc::get(&context), &context) {
  context.loadDialect<GraphDialect>();
}

OwningOpRef<ModuleOp> GraphBuilder::startModel(int64_t contextLength) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(getLoc());
  setInsertionPointToEnd(module->getBody());
  createBlock(&ModelOp::create(*this, contextLength).getGraph());
  return module;
}

void GraphBuilder::setName(const Twine &name) { setLoc(NameLoc::get(getStringAttr(name))); }

Type GraphBuilder::weightElementType(StringRef name) {
  return llvm::StringSwitch<Type>(name)
      .Case("bf16", getBF16Type())
      .Case("f16", getF16Type())
      .Case("f32", getF32Type())
      .Default({});
}

Value GraphBuilder::tokens() {
  return TokensOp::create(*this, RankedTensorType::get({ShapedType::kDynamic}, getI32Type()));
}

Value GraphBuilder::positions() { return PositionsOp::create(*this, rowsOf(1)); }

Value GraphBuilder::weight(StringRef name, Type element, ArrayRef<int64_t> shape) {
  return WeightOp::create(*this, RankedTensorType::get(shape, element), name);
}

Value GraphBuilder::embedding(Value tokens, Value table) {
  return EmbeddingOp::create(*this, rowsOf(widthOf(table)), tokens, table);
}

Value GraphBuilder::rmsNorm(Value input, Value weight, float epsilon) {
  return RmsNormOp::create(*this, input.getType(), input, weight, getF32FloatAttr(epsilon));
}

Value GraphBuilder::activation(Value input, Activation function) {
  return ActivationOp::create(*this, input.getType(), input, function);
}

Value GraphBuilder::linear(Value input, Value weight, Value bias) {
  return LinearOp::create(*this, rowsOf(tensorTypeOf(weight).getDimSize(0)), input, weight, bias,
                          /*norm=*/{}, /*gate=*/{}, /*gate_bias=*/{}, /*residual=*/{},
                          /*epsilon=*/{}, /*activation=*/{});
}

Value GraphBuilder::rotary(Value input, int64_t headSize, FrequenciesAttr frequencies) {
  return RotaryOp::create(*this, input.getType(), input, headSize, frequencies);
}

Value GraphBuilder::attention(Value query, Value key, Value value, int64_t headSize,
                              std::optional<float> scale) {
  return AttentionOp::create(*this, query.getType(), query, key, value, /*query_norm=*/{},
                             /*key_norm=*/{}, getI64IntegerAttr(headSize),
                             getF32FloatAttr(scale.value_or(1 / std::sqrt(headSize))),
                             /*epsilon=*/{}, /*rotary=*/{});
}

Value GraphBuilder::add(Value left, Value right) {
  return arith::AddFOp::create(*this, left, right);
}

Value GraphBuilder::mul(Value left, Value right) {
  return arith::MulFOp::create(*this, left, right);
}

Value GraphBuilder::custom(FunctionAttr function, ValueRange inputs, ValueRange weights,
                           int64_t width) {
  return CustomOp::create(*this, rowsOf(width), inputs, weights, function);
}

void GraphBuilder::output(Value logits) { OutputOp::create(*this, logits); }

Type GraphBuilder::rowsOf(int64_t width) {
  return RankedTensorType::get({ShapedType::kDynamic, width}, getF32Type());
}

std::optional<std::string> captureError(MLIRContext &context, function_ref<void()> check) {
  std::optional<std::string> message;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (!message && diagnostic.getSeverity() == DiagnosticSeverity::Error)
      message = diagnostic.str();
  });
  check();
  return message;
}

std::optional<std::string> findError(Operation *op) {
  auto message = captureError(*op->getContext(), [&] { (void)verify(op); });
  std::string prefix = ("'" + op->getName().getStringRef() + "' op ").str();
  if (message && message->starts_with(prefix))
    message->erase(0, prefix.size());
  return message;
}

} // namespace mpk::graph
