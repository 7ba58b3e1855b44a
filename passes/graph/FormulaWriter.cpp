#include "passes/graph/Formulas.h"

#include "passes/graph/ScalarOps.h"
#include "runtime/formula/Walk.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>

using namespace mlir;

namespace mpk::graph {
namespace {

using formula::Expr;
using Op = formula::Op;

Type signlessTypeOf(MLIRContext *context, ElementType type) {
  return isReal(type) || type == ElementType::Bool ? typeOf(context, type)
                                                   : IntegerType::get(context, 8 * bytesOf(type));
}

TypedAttr attributeOf(Type type, Scalar value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, value.real());
  return IntegerAttr::get(type, APInt(type.getIntOrFloatBitWidth(), value.integer, false, true));
}

/// The body of one linalg op. As arith asks, its integers are signless, and its ops say the sign.
class BodyWriter {
public:
  BodyWriter(OpBuilder &builder, Location location) : builder(builder), location(location) {}

  Value withType(Value value, Type type) {
    return value.getType() == type
               ? value
               : UnrealizedConversionCastOp::create(builder, location, type, value).getResult(0);
  }

  Value constant(ElementType type, Scalar value) {
    return arith::ConstantOp::create(builder, location, attributeOf(signless(type), value));
  }

  Value apply(Op op, ElementType type, SmallVector<Value> operands) {
    if (formula::isComparison(op))
      return compare(op, type, operands[0], operands[1]);
    if (op == Op::Abs && isUnsigned(type))
      return operands[0];
    if (op == Op::Neg && !isReal(type))
      return apply(Op::Sub, type, {constant(type, {0}), operands[0]});
    std::string name = "math." + std::string(formula::kOps[size_t(op)].spelling);
    if (const auto *entry = llvm::find_if(kScalarOps, [&](auto &each) { return each.op == op; });
        entry != std::end(kScalarOps))
      name = isReal(type)                                     ? entry->ofReals
             : isUnsigned(type) && !entry->ofUnsigned.empty() ? entry->ofUnsigned
                                                              : entry->ofSigned;
    return create(name, operands, signless(type));
  }

  Value convert(Value value, ElementType from, ElementType to) {
    if (to == ElementType::Bool)
      return apply(Op::Xor, to,
                   {compare(Op::Eq, from, value, constant(from, {0})), constant(to, {1})});
    if (isHalf(from) && isHalf(to))
      return convert(convert(value, from, ElementType::F32), ElementType::F32, to);
    if (value.getType() == signless(to))
      return value;
    bool widens = bytesOf(to) > bytesOf(from) || from == ElementType::Bool;
    StringRef name = isReal(from) && isReal(to) ? (widens ? "arith.extf" : "arith.truncf")
                     : isReal(from)             ? (isUnsigned(to) ? "arith.fptoui" : "arith.fptosi")
                     : isReal(to) ? (isUnsigned(from) ? "arith.uitofp" : "arith.sitofp")
                     : widens     ? (isUnsigned(from) ? "arith.extui" : "arith.extsi")
                                  : "arith.trunci";
    return create(name, value, signless(to));
  }

  Value create(StringRef name, ValueRange operands, Type type) {
    return builder.create(location, builder.getStringAttr(name), operands, type)->getResult(0);
  }

  Type signless(ElementType type) const { return signlessTypeOf(builder.getContext(), type); }

private:
  Value compare(Op op, ElementType type, Value a, Value b) {
    using enum arith::CmpFPredicate;
    using enum arith::CmpIPredicate;
    if (isReal(type))
      return arith::CmpFOp::create(builder, location,
                                   op == Op::Eq   ? OEQ
                                   : op == Op::Lt ? OLT
                                                  : OLE,
                                   a, b);
    return arith::CmpIOp::create(builder, location,
                                 op == Op::Eq   ? eq
                                 : op == Op::Lt ? (isUnsigned(type) ? ult : slt)
                                                : (isUnsigned(type) ? ule : sle),
                                 a, b);
  }

  OpBuilder &builder;
  Location location;
};

class GenericWriter {
public:
  GenericWriter(OpBuilder &builder, const formula::TensorGraph &tensors, uint32_t index,
                function_ref<Value(uint32_t)> valueOf)
      : builder(builder), tensors(tensors), tensor(tensors[index]), valueOf(valueOf),
        location(NameLoc::get(builder.getStringAttr(tensor.name))),
        term(tensor.reduces() ? tensor.formula[1] : tensor.formula), extents(tensor.shape) {
    if (tensor.reduces())
      extents.push_back(tensor.formula[0]->extent);
  }

  Value write(bool hasRows) {
    collectInputs();
    Value start = createStart(hasRows);
    size_t rank = tensor.shape.size();
    maps.push_back(builder.getMultiDimIdentityMap(extents.size()).getSliceMap(0, rank));
    SmallVector<utils::IteratorType> iterators(rank, utils::IteratorType::parallel);
    iterators.resize(extents.size(), utils::IteratorType::reduction);
    auto op = linalg::GenericOp::create(
        builder, location, start.getType(), inputs, start, maps, iterators,
        [&](OpBuilder &inner, Location, ValueRange arguments) { writeBody(inner, arguments); });
    op->setAttr(kNameAttribute, builder.getStringAttr(tensor.name));
    return op.getResult(0);
  }

private:
  unsigned loopOf(Expr index) const {
    return index->number < formula::kMaxRank ? index->number : tensor.shape.size();
  }

  void addInput(Value value, ArrayRef<AffineExpr> indices) {
    inputs.push_back(value);
    maps.push_back(AffineMap::get(extents.size(), 0, indices, builder.getContext()));
  }

  /// A load that walks whole axes is an operand of the op. The others are `tensor.extract`.
  void collectInputs() {
    bool boundsReduction = !tensor.reduces();
    for (Expr load : formula::nodesOf(term, Op::Load)) {
      SmallVector<AffineExpr> indices;
      for (auto [index, extent] : llvm::zip(load->operands, tensors[load->number].shape))
        if (index.is(Op::Index) && index->extent == extent)
          indices.push_back(builder.getAffineDimExpr(loopOf(index)));
        else if (extent == 1 && index.is(Op::Constant))
          indices.push_back(builder.getAffineConstantExpr(0));
      if (indices.size() != load->operands.size())
        continue;
      boundsReduction = boundsReduction || load.dependsOn(tensor.formula[0]);
      wholeLoads.push_back(load);
      addInput(valueOf(load->number), indices);
    }
    if (!boundsReduction)
      addInput(tensor::EmptyOp::create(builder, location, {extents.back()}, builder.getI1Type()),
               builder.getAffineDimExpr(tensor.shape.size()));
  }

  Value createStart(bool hasRows) {
    Shape shape = tensor.shape;
    SmallVector<Value> sizes;
    if (hasRows) {
      shape[0] = ShapedType::kDynamic;
      sizes.push_back(RowsOp::create(builder, location, builder.getIndexType()));
    }
    Type element = typeOf(builder.getContext(), tensor.type);
    Value start = tensor::EmptyOp::create(builder, location, shape, element, sizes);
    if (!tensor.reduces())
      return start;
    Expr identity = formula::identityOf(tensor.formula->combiner, tensors.pool(), tensor.type);
    // `linalg.fill` takes no unsigned integers.
    if (element.isUnsignedInteger()) {
      formula::TensorGraph filled;
      uint32_t only = filled.define(tensor.name, tensor.shape,
                                    filled.pool().constant(tensor.type, identity->value));
      return createGeneric(builder, filled, only, valueOf);
    }
    Value first = BodyWriter(builder, location).constant(tensor.type, identity->value);
    return linalg::FillOp::create(builder, location, first, start).getResult(0);
  }

  void writeBody(OpBuilder &inner, ValueRange arguments) {
    BodyWriter body(inner, location);
    formula::ExprMap<Value> values;
    for (auto [load, argument] : llvm::zip(wholeLoads, arguments))
      values[load] = body.withType(argument, body.signless(load->type));
    std::function<Value(Expr)> write = [&](Expr node) -> Value {
      if (auto found = values.find(node); found != values.end())
        return found->second;
      SmallVector<Value> operands = llvm::map_to_vector(node->operands, write);
      Type type = body.signless(node->type);
      Value value;
      if (node.is(Op::Constant)) {
        value = body.constant(node->type, node->value);
      } else if (node.is(Op::Index)) {
        Value index = linalg::IndexOp::create(inner, location, loopOf(node));
        value = body.create("arith.index_cast", index, type);
      } else if (node.is(Op::Load)) {
        for (Value &index : operands)
          index = body.create("arith.index_cast", index, inner.getIndexType());
        value = tensor::ExtractOp::create(inner, location, valueOf(node->number), operands);
        value = body.withType(value, type);
      } else if (node.is(Op::Cast)) {
        value = body.convert(operands[0], node[0]->type, node->type);
      } else {
        value = body.apply(node->op, node->operands.back()->type, operands);
      }
      return values[node] = value;
    };
    Value result = write(term);
    if (tensor.reduces())
      result = body.apply(tensor.formula->combiner, tensor.type,
                          {body.withType(arguments.back(), result.getType()), result});
    linalg::YieldOp::create(inner, location, body.withType(result, arguments.back().getType()));
  }

  OpBuilder &builder;
  const formula::TensorGraph &tensors;
  const formula::Tensor &tensor;
  function_ref<Value(uint32_t)> valueOf;
  Location location;
  Expr term;
  /// Of each loop.
  Shape extents;
  formula::Exprs wholeLoads;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
};

Value createLiteral(OpBuilder &builder, Location location, RankedTensorType type,
                    const formula::Tensor &tensor) {
  DenseElementsAttr contents =
      tensor.type == ElementType::Bool
          ? DenseElementsAttr::get(type, ArrayRef(llvm::map_to_vector(
                                             tensor.contents, [](char byte) { return byte != 0; })))
          : DenseElementsAttr::getFromRawBuffer(type,
                                                {tensor.contents.data(), tensor.contents.size()});
  return LiteralOp::create(builder, location, type, contents);
}

} // namespace

Value createGeneric(OpBuilder &builder, const formula::TensorGraph &tensors, uint32_t tensor,
                    function_ref<Value(uint32_t)> valueOf, bool hasRows) {
  return GenericWriter(builder, tensors, tensor, valueOf).write(hasRows);
}

OwningOpRef<ModuleOp> createNetwork(MLIRContext &context, const formula::TensorGraph &tensors) {
  using enum formula::Tensor::Source;
  context.loadDialect<GraphDialect>();
  OpBuilder builder(&context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getUnknownLoc());
  builder.setInsertionPointToEnd(module->getBody());
  builder.createBlock(&NetworkOp::create(builder, builder.getUnknownLoc()).getGraph());

  std::vector<bool> isLive = tensors.findLive();
  std::vector<Value> values(tensors.size());
  // Stored tensors come first, so that the order does not depend on where they were declared.
  for (auto source : {Input, Weight, Literal, Formula})
    for (uint32_t index = 0; index < tensors.size(); ++index) {
      const formula::Tensor &tensor = tensors[index];
      if (tensor.source != source || (!isLive[index] && source != Input))
        continue;
      Location location = NameLoc::get(builder.getStringAttr(tensor.name));
      auto type = RankedTensorType::get(tensor.shape, typeOf(&context, tensor.type));
      if (source == Input)
        values[index] = InputOp::create(builder, location, type, tensor.name);
      else if (source == Weight)
        values[index] = WeightOp::create(builder, location, type, tensor.name);
      else if (source == Literal)
        values[index] = createLiteral(builder, location, type, tensor);
      else
        values[index] =
            createGeneric(builder, tensors, index, [&](uint32_t n) { return values[n]; });
    }
  for (const auto &[name, tensor] : tensors.outputs)
    ResultOp::create(builder, values[tensor].getLoc(), name, values[tensor]);
  return module;
}

} // namespace mpk::graph
