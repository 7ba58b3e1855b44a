#include "passes/graph/Formulas.h"

#include "passes/graph/ScalarOps.h"
#include "runtime/formula/Terms.h"
#include "runtime/formula/Text.h"
#include "runtime/formula/Walk.h"
#include "support/Error.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Support/DebugStringHelper.h>

namespace mpk::graph {
namespace {

using namespace formula;
using mlir::Value, mlir::Type, mlir::dyn_cast, mlir::isa;
namespace arith = mlir::arith;
namespace linalg = mlir::linalg;

ElementType requireType(Type type) {
  if (std::optional<ElementType> known = elementTypeOf(mlir::getElementTypeOrSelf(type)))
    return *known;
  throw BadInput("the type {} is not supported", mlir::debugString(type));
}

Expr withSign(Expr value, bool isSigned) {
  if (isReal(value->type) || (value->type == ElementType::Bool && !isSigned))
    return value;
  if (value->type == ElementType::Bool)
    return -cast(ElementType::I8, value);
  const auto *same = std::ranges::find_if(kElementTypes, [&](const ElementTraits &other) {
    return other.bytes == bytesOf(value->type) && !isReal(other.type) &&
           other.type != ElementType::Bool && isUnsigned(other.type) != isSigned;
  });
  return cast(same->type, value);
}

/// The body of one linalg op. An integer keeps the sign that its last op gave it.
class BodyReader {
public:
  BodyReader(FormulaReader &reader, Exprs loops)
      : reader(reader), pool(reader.tensors.pool()), loops(std::move(loops)) {}

  Expr load(mlir::OpOperand &operand, mlir::AffineMap map) {
    if (!isa<mlir::ShapedType>(operand.get().getType()))
      return read(operand.get());
    Exprs indices;
    for (mlir::AffineExpr index : map.getResults())
      indices.push_back(read(index));
    return reader.tensors.load(reader.tensorOf(operand.get()), indices);
  }

  Expr read(Value value) {
    if (auto found = values.find(value); found != values.end())
      return found->second;
    if (!value.getDefiningOp())
      throw BadInput("a reduction must only join its running value with a term, as its last op");
    Expr result = read(value.getDefiningOp());
    return values[value] = result;
  }

  /// The operator of an op of kScalarOps, with the sign that it gives its operands, if any.
  static std::optional<std::pair<Op, std::optional<bool>>> operatorOf(mlir::Operation *op) {
    std::string_view name = op->getName().getStringRef();
    for (const ScalarOp &entry : kScalarOps)
      if (name == entry.ofReals || name == entry.ofSigned || name == entry.ofUnsigned)
        return {{entry.op, entry.ofSigned == entry.ofUnsigned
                               ? std::nullopt
                               : std::optional(name == entry.ofSigned)}};
    for (const OpTraits &traits : kOps)
      if (isFunction(traits.op) && name == "math." + std::string(traits.spelling))
        return {{traits.op, std::nullopt}};
    return std::nullopt;
  }

  llvm::DenseMap<Value, Expr> values;

private:
  Expr read(mlir::AffineExpr index) {
    using enum mlir::AffineExprKind;
    if (auto loop = dyn_cast<mlir::AffineDimExpr>(index))
      return loops[loop.getPosition()];
    if (auto constant = dyn_cast<mlir::AffineConstantExpr>(index))
      return pool.integer(constant.getValue());
    auto binary = dyn_cast<mlir::AffineBinaryOpExpr>(index);
    Expr a = binary ? read(binary.getLHS()) : Expr();
    if (!a || index.getKind() == CeilDiv || (index.getKind() > Mul && a->range.low < 0))
      throw BadInput("the index {} is not supported", mlir::debugString(index));
    Expr b = read(binary.getRHS());
    return index.getKind() == Add   ? a + b
           : index.getKind() == Mul ? a * b
           : index.getKind() == Mod ? a % b
                                    : a / b;
  }

  Expr read(mlir::Operation *op) {
    if (op->getNumResults() != 1)
      refuse(op);
    ElementType type = requireType(op->getResult(0).getType());
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      return loops[index.getDim()];
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      if (auto real = dyn_cast<mlir::FloatAttr>(constant.getValue()))
        return pool.number(type, real.getValueAsDouble());
      if (auto whole = dyn_cast<mlir::IntegerAttr>(constant.getValue()))
        return cast(type, pool.integer(whole.getValue().getSExtValue()));
    }
    Exprs operands;
    for (Value operand : op->getOperands().drop_front(isa<mlir::tensor::ExtractOp>(op)))
      operands.push_back(read(operand));
    if (auto extract = dyn_cast<mlir::tensor::ExtractOp>(op))
      return reader.tensors.load(reader.tensorOf(extract.getTensor()), operands);
    if (auto found = operatorOf(op))
      return narrowed(
          type, apply(found->first, agreed(operands, found->second, found->first == Op::Select)));
    if (isa<arith::CmpFOp, arith::CmpIOp>(op))
      return compare(op, operands);
    return convert(op, type, operands);
  }

  /// Halves are computed with as f32.
  static Expr narrowed(ElementType type, Expr value) {
    return isHalf(type) ? cast(type, value) : value;
  }

  static Exprs agreed(Exprs operands, std::optional<bool> isSigned, bool selects = false) {
    std::span<Expr> data = std::span(operands).subspan(selects);
    if (!isSigned)
      isSigned = !isUnsigned(data[data.size() > 1 && data[0].is(Op::Constant)]->type);
    for (Expr &operand : data)
      operand = selects && isHalf(operand->type) ? operand : withSign(widen(operand), *isSigned);
    return operands;
  }

  static Expr compare(mlir::Operation *op, Exprs operands) {
    auto integers = dyn_cast<arith::CmpIOp>(op);
    llvm::StringRef name = integers ? stringifyEnum(integers.getPredicate())
                                    : stringifyEnum(mlir::cast<arith::CmpFOp>(op).getPredicate());
    operands = agreed(operands, name.size() == 3 ? std::optional(name[0] == 's') : std::nullopt);
    auto [a, b] = std::pair(operands[0], operands[1]);
    if (name == "ne" || name == "une")
      return negation(equals(a, b));
    llvm::StringRef relation = name.take_back(2);
    if (!integers && (name[0] != 'o' || relation == "ne" || relation == "rd"))
      refuse(op);
    if (relation[0] == 'g')
      std::swap(a, b);
    return relation == "eq" ? equals(a, b) : relation[1] == 't' ? below(a, b) : atMost(a, b);
  }

  static Expr convert(mlir::Operation *op, ElementType type, const Exprs &operands) {
    if (operands.size() != 1)
      refuse(op);
    Expr x = operands[0];
    if (op->getName().getStringRef() == "math.rsqrt")
      return narrowed(type, 1 / call(Op::Sqrt, widen(x)));
    if (isa<arith::TruncIOp>(op) && type == ElementType::Bool)
      return cast(type, x & 1);
    if (isa<arith::FPToUIOp>(op))
      return cast(withSign(x->pool->number(type, 0), false)->type, x);
    if (isa<arith::ExtUIOp, arith::UIToFPOp>(op))
      return cast(type, withSign(x, false));
    if (isa<mlir::UnrealizedConversionCastOp>(op) && !isReal(type) && !isReal(x->type))
      return isUnsigned(type) ? cast(type, x) : x;
    if (!isa<arith::ExtSIOp, arith::SIToFPOp, arith::FPToSIOp, arith::IndexCastOp, arith::TruncIOp,
             arith::ExtFOp, arith::TruncFOp>(op))
      refuse(op);
    return cast(type, withSign(x, true));
  }

  [[noreturn]] static void refuse(mlir::Operation *op) {
    throw BadInput("this {} is not supported in a linalg op", op->getName().getStringRef().str());
  }

  FormulaReader &reader;
  Pool &pool;
  Exprs loops;
};

/// Through casts that only change the sign's spelling.
Value withoutCasts(Value value) {
  auto conversion = value.getDefiningOp<mlir::UnrealizedConversionCastOp>();
  return conversion && conversion.getNumOperands() == 1 ? conversion.getOperand(0) : value;
}

Expr readReduction(FormulaReader &reader, linalg::LinalgOp op, BodyReader &body, Expr index,
                   Expr start) {
  Value running = op.getBlock()->getArguments().back();
  mlir::Operation *last =
      withoutCasts(op.getBlock()->getTerminator()->getOperand(0)).getDefiningOp();
  auto found = last && last->getNumOperands() == 2 ? BodyReader::operatorOf(last) : std::nullopt;
  int side = found && withoutCasts(last->getOperand(0)) == running ? 1 : 0;
  if (!found || withoutCasts(last->getOperand(1 - side)) != running ||
      !llvm::is_contained({Op::Add, Op::Mul, Op::Min, Op::Max}, found->first))
    throw BadInput(
        "a reduction must end by adding or multiplying a term, or by a minimum or maximum");
  auto [combiner, isSigned] = *found;
  Expr term = widen(body.read(last->getOperand(side)));
  term = withSign(term, isSigned.value_or(!isUnsigned(start->type)));
  Expr total = reduce(combiner, index, term);
  start = cast(total->type, start);
  return start == identityOf(combiner, reader.tensors.pool(), total->type)
             ? total
             : apply(combiner, {start, total});
}

/// What the result's element holds before the op.
Expr readStart(FormulaReader &reader, linalg::LinalgOp op, BodyReader &body) {
  mlir::OpOperand &start = *op.getDpsInitOperand(0);
  if (auto fill = start.get().getDefiningOp<linalg::FillOp>())
    return body.read(fill.getInputs().front());
  if (start.get().getDefiningOp<mlir::tensor::EmptyOp>())
    throw BadInput("it reads a tensor.empty");
  Expr held = reader.tensors[reader.tensorOf(start.get())].formula;
  return held && held.is(Op::Constant) ? held : body.load(start, op.getMatchingIndexingMap(&start));
}

/// The rows that a step lacks hold nothing, and a row's bits must depend on its own sequence alone.
void checkRows(const FormulaReader &reader, Value result, Expr body, Expr row) {
  if (!hasRows(result) && !body->loads)
    return;
  if (hasRows(result) && body.is(Op::Index) && body == row)
    throw BadInput("it uses the number of its row; use the positions");
  for (Expr node : nodesOf(body)) {
    Value operand = node.is(Op::Load) ? reader.valueOf(node->number) : Value();
    bool isOfRows = operand && hasRows(operand);
    if (isOfRows && (!hasRows(result) || node[0] != row))
      throw BadInput("it reads another row than its own; only attention can");
    if (hasRows(result) && row.is(Op::Index) &&
        llvm::count(node->operands, row) > (isOfRows ? 1 : 0))
      throw BadInput("it uses the number of its row; use the positions");
  }
}

} // namespace

Shape FormulaReader::shapeOf(Value value) const {
  Shape shape = tensorTypeOf(value).getShape();
  std::ranges::replace(shape, mlir::ShapedType::kDynamic, rows);
  return shape;
}

uint32_t FormulaReader::remember(Value value, uint32_t tensor) {
  values[tensor] = value;
  return known[value] = tensor;
}

uint32_t FormulaReader::tensorOf(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  mlir::Operation *op = value.getDefiningOp();
  if (!op || !isa<mlir::RankedTensorType>(value.getType()) || isScaffolding(op))
    throw BadInput("it reads a value that is no tensor of the graph");
  Tensor tensor{nameOf(op).str(),
                isa<WeightOp>(op) ? Tensor::Source::Weight : Tensor::Source::Input,
                requireType(value.getType()), shapeOf(value)};
  if (auto literal = dyn_cast<LiteralOp>(op)) {
    checkShape(tensor.shape);
    tensor.source = Tensor::Source::Literal;
    tensor.contents.resize(tensor.volume() * bytesOf(tensor.type));
    auto contents = mlir::cast<mlir::DenseElementsAttr>(literal.getValue());
    int64_t place = 0;
    if (isReal(tensor.type))
      for (const llvm::APFloat &real : contents.getValues<llvm::APFloat>())
        storeScalar(tensor.type, tensor.contents.data(), place++,
                    Scalar::ofReal(real.convertToDouble()));
    else
      for (const llvm::APInt &whole : contents.getValues<llvm::APInt>())
        storeScalar(tensor.type, tensor.contents.data(), place++, {int64_t(whole.getZExtValue())});
  }
  return remember(value, tensors.add(std::move(tensor)));
}

uint32_t FormulaReader::read(mlir::Operation *generic) {
  auto op = mlir::cast<linalg::LinalgOp>(generic);
  try {
    if (generic->getNumResults() != 1 || op.getBlock()->getOperations().size() > 4 * kMaxNodes)
      throw BadInput("expected one result, and at most {} ops", 4 * kMaxNodes);
    Value result = generic->getResult(0);
    Shape shape = shapeOf(result);
    checkShape(shape);
    mlir::AffineMap written = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
    if (!written.isProjectedPermutation() || written.getNumResults() != op.getNumParallelLoops())
      throw BadInput("its result must have an axis for each parallel loop");

    Exprs loops(op.getNumLoops());
    Exprs axes = tensors.pool().axes(shape);
    for (size_t axis = 0; axis < axes.size(); ++axis)
      loops[written.getDimPosition(axis)] = axes[axis];
    Shape reduced;
    for (auto [loop, extent] : llvm::zip(loops, op.getStaticLoopRanges()))
      if (!loop)
        reduced.push_back(extent);
    if (llvm::any_of(reduced, [](int64_t extent) { return extent < 1; }))
      throw BadInput("a reduction must have a static extent from 1");
    checkShape(reduced);
    Expr index = tensors.pool().freshIndex(volumeOf(reduced));
    for (Expr part : unflatten(index, reduced))
      *llvm::find(loops, Expr()) = part;

    BodyReader body(*this, loops);
    for (mlir::OpOperand *input : op.getDpsInputOperands())
      if (op.payloadUsesValueFromOperand(input))
        body.values[op.getMatchingBlockArgument(input)] =
            body.load(*input, op.getMatchingIndexingMap(input));
    Expr start = op.payloadUsesValueFromOperand(op.getDpsInitOperand(0))
                     ? readStart(*this, op, body)
                     : Expr();
    if (start && reduced.empty())
      body.values[op.getBlock()->getArguments().back()] = start;
    if (!start && !reduced.empty())
      throw BadInput("a reduction must use its running value");
    Expr value = reduced.empty() ? body.read(op.getBlock()->getTerminator()->getOperand(0))
                                 : readReduction(*this, op, body, index, start);
    value = cast(requireType(result.getType()), value);
    if (tensorsOf(value).size() > formula::kMaxInputs)
      throw BadInput("it reads more than {} tensors", formula::kMaxInputs);
    if (isa<ModelOp>(generic->getParentOp())) {
      checkRows(*this, result, value, axes.empty() ? tensors.pool().integer(0) : axes[0]);
      if (nodesOf(value, Op::Reduce).size() > size_t(value.is(Op::Reduce)))
        throw BadInput("in a decoder, a reduction must start from its identity");
    }
    return remember(result, tensors.define(nameOf(generic).str(), shape, value));
  } catch (const BadInput &error) {
    throw BadInput("'{}': {}", nameOf(generic).str(), error.what());
  }
}

TensorGraph readNetwork(NetworkOp network) {
  FormulaReader reader;
  for (mlir::Operation &op : *network.getBody())
    if (auto result = dyn_cast<ResultOp>(op))
      reader.tensors.outputs.push_back(
          {result.getName().str(), reader.tensorOf(result.getValue())});
    else if (isGeneric(&op))
      reader.read(&op);
    else if (!isScaffolding(&op))
      reader.tensorOf(op.getResult(0));
  return std::move(reader.tensors);
}

} // namespace mpk::graph
