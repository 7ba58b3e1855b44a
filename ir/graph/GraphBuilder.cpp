#include "ir/graph/GraphBuilder.h"

#include "ir/graph/Records.h"

#include <cmath>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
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

Value GraphBuilder::positions() { return PositionsOp::create(*this, rowsOf(*this, 1)); }

Value GraphBuilder::weight(StringRef name, Type element, ArrayRef<int64_t> shape) {
  return WeightOp::create(*this, RankedTensorType::get(shape, element), name);
}

Value GraphBuilder::select(StringRef name, Value weight, RowSelection rows, bool isTransposed) {
  RankedTensorType stored = tensorTypeOf(weight);
  unsigned rank = stored.getRank();
  AffineExpr row = getAffineDimExpr(0);
  if (rows.every != rows.run)
    row = row.floorDiv(rows.run) * rows.every + row % rows.run;
  // To linalg, a bare index must cover its whole axis.
  else if (rows.first == 0)
    row = row % rows.count;
  SmallVector<AffineExpr> place = {row + rows.first};
  SmallVector<int64_t> shape = {rows.count};
  if (rank == 2) {
    place.insert(isTransposed ? place.begin() : place.end(), getAffineDimExpr(1));
    shape.push_back(stored.getDimSize(isTransposed ? 0 : 1));
  }
  Value empty = tensor::EmptyOp::create(*this, shape, stored.getElementType());
  auto op = linalg::GenericOp::create(
      *this, empty.getType(), weight, empty,
      ArrayRef{AffineMap::get(rank, 0, place, getContext()), getMultiDimIdentityMap(rank)},
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [](OpBuilder &body, Location location, ValueRange elements) {
        linalg::YieldOp::create(body, location, elements.front());
      });
  op->setAttr(kNameAttribute, getStringAttr(name));
  return op.getResult(0);
}

Value GraphBuilder::dequantize(StringRef name, ValueRange tensors, StringRef format,
                               RowSelection rows, int64_t depth) {
  bool isFromStart = rows.first == 0 && rows.every == rows.run;
  return DequantizeOp::create(
      *this, RankedTensorType::get({rows.count, depth}, getF32Type()), name, tensors,
      FormatAttr::get(getContext(), fieldsOf(getContext(), format)),
      isFromStart ? nullptr : getDenseI64ArrayAttr({rows.first, rows.run, rows.every}));
}

Value GraphBuilder::stack(StringRef name, ValueRange pieces) {
  RankedTensorType piece = tensorTypeOf(pieces.front());
  int64_t width = piece.getShape().back();
  return StackOp::create(
      *this, piece.clone({int64_t(pieces.size()) * (piece.getNumElements() / width), width}), name,
      pieces);
}

FrequenciesAttr GraphBuilder::frequencies(const Frequencies &members) {
  auto real = [&](std::optional<double> value) {
    return value ? getF64FloatAttr(*value) : nullptr;
  };
  auto list = [&](ArrayRef<float> speeds) {
    return speeds.empty() ? nullptr : getF32ArrayAttr(speeds);
  };
  return FrequenciesAttr::getChecked([&] { return emitError(); }, getContext(), real(members.theta),
                                     real(members.factor), real(members.lowTurns),
                                     real(members.highTurns), integer(members.originalContext),
                                     list(members.radians), list(members.longRadians),
                                     integer(members.dimensions), single(members.amplitude));
}

Value GraphBuilder::embedding(Value tokens, Value table, std::optional<float> scale,
                              Value positions) {
  return EmbeddingOp::create(*this, rowsOf(*this, widthOf(table)), tokens, table, positions,
                             single(scale));
}

Value GraphBuilder::rmsNorm(Value input, Value weight, float epsilon, bool hasUnitOffset) {
  return RmsNormOp::create(*this, input.getType(), input, weight, /*residual=*/{}, single(epsilon),
                           hasUnitOffset ? getUnitAttr() : nullptr);
}

Value GraphBuilder::layerNorm(Value input, Value weight, Value bias, float epsilon) {
  return LayerNormOp::create(*this, input.getType(), input, weight, bias, single(epsilon));
}

Value GraphBuilder::activation(Value input, Activation function, std::optional<float> cap,
                               std::optional<float> factor) {
  return ActivationOp::create(*this, input.getType(), input, function, single(cap), single(factor));
}

Value GraphBuilder::linear(Value input, Value weight, Value bias) {
  return LinearOp::create(*this, rowsOf(*this, tensorTypeOf(weight).getDimSize(0)), input, weight,
                          bias,
                          /*norm=*/{}, /*gate=*/{}, /*gate_bias=*/{}, /*residual=*/{},
                          /*norm_bias=*/{}, /*epsilon=*/{}, /*unit_offset=*/false,
                          /*activation=*/{}, /*cap=*/{}, /*factor=*/{});
}

Value GraphBuilder::experts(Value input, Value router, Value gateUp, Value down, int64_t topK,
                            bool normalises, Activation function) {
  return ExpertsOp::create(*this, input.getType(), input, router, gateUp, down, /*residual=*/{},
                           topK, normalises, function);
}

Value GraphBuilder::rotary(Value input, int64_t headSize, FrequenciesAttr frequencies) {
  return RotaryOp::create(*this, input.getType(), input, headSize, frequencies);
}

Value GraphBuilder::attention(Value query, Value key, Value value, int64_t headSize,
                              AttentionOptions options) {
  return AttentionOp::create(
      *this, query.getType(), query, key, value, /*query_norm=*/{},
      /*key_norm=*/{}, /*key_cache=*/{}, /*value_cache=*/{}, getI64IntegerAttr(headSize),
      single(options.scale.value_or(usualScale(headSize))),
      /*epsilon=*/{}, /*rotary=*/{}, /*unit_offset=*/{}, integer(options.window),
      single(options.softCap), options.hasNarrowCache ? getUnitAttr() : nullptr);
}

Value GraphBuilder::add(Value left, Value right) {
  return arith::AddFOp::create(*this, left, right);
}

Value GraphBuilder::mul(Value left, Value right) {
  return arith::MulFOp::create(*this, left, right);
}

Value GraphBuilder::custom(FunctionAttr function, ValueRange inputs, ValueRange weights,
                           int64_t width) {
  return CustomOp::create(*this, rowsOf(*this, width), inputs, weights, function);
}

OutputOp GraphBuilder::output(Value logits) {
  return OutputOp::create(*this, logits, ValueRange(), /*names=*/nullptr);
}

FloatAttr GraphBuilder::single(std::optional<float> value) {
  return value ? getF32FloatAttr(*value) : nullptr;
}

IntegerAttr GraphBuilder::integer(std::optional<int64_t> value) {
  return value ? getI64IntegerAttr(*value) : nullptr;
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
