// Operators whose results follow from shapes and attributes, and the formula of a JSON graph.

#include "compiler/onnx/Operators.h"
#include "runtime/formula/Text.h"

#include <algorithm>
#include <cmath>

namespace mpk::onnx {
namespace {

using namespace formula;
using enum ElementType;

Value integers(Call &call, const Shape &shape, const Shape &values) {
  std::vector<Scalar> elements;
  for (int64_t value : values)
    elements.push_back({value});
  return call.builder.literal(I64, shape, elements);
}

Value reals(Call &call, const Shape &shape, const std::vector<double> &values) {
  std::vector<Scalar> elements(values.size());
  std::ranges::transform(values, elements.begin(), Scalar::ofReal);
  return call.builder.literal(F32, shape, elements);
}

Value stored(Call &call, const StoredTensor &tensor) {
  if (!tensor.type)
    throw BadInput("the type {} is not supported", tensor.typeName);
  return call.builder.literal(*tensor.type, tensor.shape, tensor.bytes);
}

void constant(Call &call) {
  if (auto tensor = call.find<StoredTensor>("value"))
    call.give(0, stored(call, *tensor));
  else if (auto whole = call.find<int64_t>("value_int"))
    call.give(0, integers(call, {}, {*whole}));
  else if (auto wholes = call.find<Shape>("value_ints"))
    call.give(0, integers(call, {std::ssize(*wholes)}, *wholes));
  else if (auto real = call.find<double>("value_float"))
    call.give(0, reals(call, {}, {*real}));
  else if (auto list = call.find<std::vector<double>>("value_floats"))
    call.give(0, reals(call, {std::ssize(*list)}, *list));
}

void constantOfShape(Call &call) {
  std::optional<StoredTensor> given = call.find<StoredTensor>("value");
  Value value = given ? stored(call, *given) : reals(call, {}, {0});
  if (value.volume() != 1)
    throw BadInput("expected one number as its value, found {}", describe(value.shape));
  call.give(value.type, call.extents(0),
            [&](const Exprs &) { return value.flat(call.integerExpr(0)); });
}

void shape(Call &call) {
  Value x = call.input(0);
  auto bound = [&](int64_t place) {
    return std::clamp<int64_t>(place < 0 ? place + x.rank() : place, 0, x.rank());
  };
  int64_t start = bound(call.integer("start", 0));
  Exprs extents;
  for (int64_t axis = start, end = bound(call.integer("end", x.rank())); axis < end; ++axis)
    extents.push_back(call.extentOf(x, axis));
  call.give(0, call.builder.list(I64, {std::ssize(extents)}, extents));
}

void size(Call &call) {
  Value x = call.input(0);
  Expr volume = call.integerExpr(1);
  for (size_t axis = 0; axis < x.shape.size(); ++axis)
    volume = volume * call.extentOf(x, axis);
  call.give(0, call.builder.list(I64, {}, {volume}));
}

int64_t countOfFixedRange(Call &call) {
  ElementType type = call.input(0).type;
  auto number = [&](size_t n) {
    return isReal(type) ? static_cast<long double>(call.constantReals(n)[0])
                        : call.constantInteger(n);
  };
  long double start = number(0), limit = number(1), step = number(2);
  // As onnxruntime does, reals are subtracted at their own precision and divided as doubles.
  long double span = type == F32 ? float(limit - start) : limit - start;
  long double steps = std::ceil(isReal(type) ? double(span) / double(step) : span / step);
  if (step == 0 || !(steps <= kMaxVolume))
    throw BadInput("expected a step that reaches the limit within {} elements", kMaxVolume);
  return static_cast<int64_t>(std::max(steps, 0.0L));
}

int64_t countOfOpenRange(Call &call) {
  Builder &builder = call.builder;
  auto number = [&](size_t n) {
    return Prover::asInteger(builder.symbolic.choose(builder.formulasOf(call.input(n))[0]));
  };
  Expr start = number(0), limit = number(1), step = number(2);
  if (!start || !limit || !step || !(step * step).isConstant(1))
    throw BadInput("expected a range over positions to have whole numbers and a step of 1 or -1");
  return builder.extentFor(greater((limit - start) * step, 0));
}

void range(Call &call) {
  call.ignore({"stash_type"});
  Value first = call.input(0);
  bool isOpen = false;
  for (size_t n : {0, 1, 2}) {
    call.inputLike(n, first);
    isOpen |= call.builder.lengths.affect(call.scalar(n));
  }
  call.give(first.type, {isOpen ? countOfOpenRange(call) : countOfFixedRange(call)},
            [&](const Exprs &i) {
              Expr from = call.scalar(0);
              return from + cast(from->type, i[0]) * call.scalar(2);
            });
}

void eyeLike(Call &call) {
  Value x = call.input(0, 2, 2);
  int64_t code = call.integer("dtype", 0);
  int64_t diagonal = call.integer("k", 0);
  call.give(code ? call.elementType(code) : x.type, x.shape,
            [&](const Exprs &i) { return equals(i[1] - i[0], diagonal); });
}

/// It is kept as it is written, so that a written graph reads back the same.
void givenFormula(Call &call) {
  TensorGraph &tensors = call.builder.tensors;
  std::optional<Shape> declared = call.find<Shape>("shape");
  std::optional<std::string> text = call.find<std::string>("formula");
  std::optional<ElementType> type = parseElementType(call.find<std::string>("dtype").value_or(""));
  if (!declared || !text || !type)
    throw BadInput("expected a shape, a dtype and a formula");
  const Shape &extents = *declared;
  checkShape(extents);
  std::vector<Value> operands;
  operands.reserve(call.inputCount());
  for (size_t n = 0; n < call.inputCount(); ++n)
    operands.push_back(call.input(n));
  Expr body =
      parseFormula(tensors.pool(), *text, extents, operands.size(), [&](size_t n, Exprs indices) {
        return cast(operands[n].type, tensors.load(operands[n].tensor, std::move(indices)));
      });
  call.give(
      0, call.builder.valueOf(tensors.define(call.builder.nextName(), extents, cast(*type, body))));
}

} // namespace

Operators constantOperators() {
  return {{"Constant", constant},
          {"ConstantOfShape", constantOfShape},
          {"Shape", shape},
          {"Size", size},
          {"Range", range},
          {"EyeLike", eyeLike},
          {"mpk.json.formula", givenFormula}};
}

} // namespace mpk::onnx
