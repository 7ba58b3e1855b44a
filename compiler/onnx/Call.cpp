#include "compiler/onnx/Call.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::onnx {

Value Call::input(size_t index) {
  if (!has(index))
    throw BadInput("its input {} is missing", index);
  takenInputs.insert(index);
  return *inputs[index];
}

Value Call::input(size_t index, int64_t leastRank, int64_t mostRank) {
  Value value = input(index);
  if (value.rank() < leastRank || value.rank() > mostRank)
    throw BadInput("expected '{}' to have a rank {}, found {}", node.inputs[index],
                   leastRank == mostRank ? fmt::format("of {}", leastRank)
                                         : fmt::format("from {} to {}", leastRank, mostRank),
                   describe(value.shape));
  return value;
}

Value Call::realInput(size_t index, int64_t leastRank, int64_t mostRank) {
  Value value = input(index, leastRank, mostRank);
  if (!isReal(value.type))
    throw BadInput("expected '{}' to hold reals, found {}", node.inputs[index],
                   toString(value.type));
  return value;
}

Value Call::inputLike(size_t index, const Value &other) {
  Value value = input(index);
  if (value.type != other.type)
    throw BadInput("expected '{}' to have the type {}, found {}", node.inputs[index],
                   toString(other.type), toString(value.type));
  return value;
}

Expr Call::scalar(size_t index, Expr otherwise) {
  if (!has(index) && otherwise)
    return otherwise;
  Value value = input(index);
  if (value.volume() != 1)
    throw BadInput("expected '{}' to be one number, found {}", node.inputs[index],
                   describe(value.shape));
  return value.flat(integerExpr(0));
}

Value Call::integerInput(size_t index) {
  Value value = input(index);
  if (isReal(value.type))
    throw BadInput("expected '{}' to hold integers, found {}", node.inputs[index],
                   toString(value.type));
  return value;
}

Shape Call::constantIntegers(size_t index) {
  Shape integers;
  for (Scalar element : builder.elementsOf(integerInput(index)))
    integers.push_back(element.integer);
  return integers;
}

std::vector<double> Call::constantReals(size_t index) {
  Value value = input(index);
  std::vector<double> reals;
  for (Scalar element : builder.elementsOf(value))
    reals.push_back(convert(element, value.type, ElementType::F64).real());
  return reals;
}

int64_t Call::constantInteger(size_t index) {
  scalar(index);
  return constantIntegers(index).front();
}

std::optional<Shape> Call::list(const std::string &attribute, size_t index) {
  return has(index) ? constantIntegers(index) : find<Shape>(attribute);
}

Exprs Call::sizes(size_t index) {
  Exprs formulas = builder.formulasOf(integerInput(index));
  for (Expr &each : formulas)
    each = cast(ElementType::I64, each);
  return formulas;
}

Exprs Call::sizes(const std::string &attribute, size_t index) {
  if (has(index))
    return sizes(index);
  Exprs constants;
  for (int64_t each : find<Shape>(attribute).value_or(Shape()))
    constants.push_back(integerExpr(each));
  return constants;
}

Shape Call::extents(size_t index) {
  Shape shape;
  for (Expr size : sizes(index))
    shape.push_back(builder.extentFor(size));
  return shape;
}

void Call::expectFixedInputs() const {
  for (const std::optional<Value> &value : inputs)
    if (value)
      builder.lengths.expectFixed(value->shape);
}

const Attribute *Call::take(const std::string &attribute) {
  takenAttributes.insert(attribute);
  auto found = node.attributes.find(attribute);
  return found == node.attributes.end() ? nullptr : &found->second;
}

int64_t Call::integer(const std::string &attribute) {
  if (std::optional<int64_t> value = find<int64_t>(attribute))
    return *value;
  throw BadInput("its attribute '{}' is missing", attribute);
}

int64_t Call::count(const std::string &attribute) {
  int64_t value = integer(attribute);
  if (value < 1 || value > formula::kMaxVolume)
    throw BadInput("its attribute '{}' is {}; expected 1 to {}", attribute, value,
                   formula::kMaxVolume);
  return value;
}

std::string Call::choice(const std::string &attribute, const std::vector<std::string> &supported) {
  std::string value = find<std::string>(attribute).value_or(supported.front());
  if (std::ranges::count(supported, value) == 0)
    throw BadInput("{} '{}' is not supported; expected {}", attribute, value,
                   fmt::join(supported, ", "));
  return value;
}

void Call::ignore(std::initializer_list<std::string> attributes) {
  takenAttributes.insert(attributes);
}

void Call::expectDefault(const std::string &attribute, int64_t value) {
  if (int64_t found = integer(attribute, value); found != value)
    throw BadInput("{} {} is not supported; expected {}", attribute, found, value);
}

ElementType Call::elementType(int64_t code) const {
  if (std::optional<ElementType> type = elementTypeOf(code))
    return *type;
  throw BadInput("the type {} is not supported", nameOfType(code));
}

void Call::give(size_t output, Value value) {
  if (output < results.size())
    results[output] = std::move(value);
}

void Call::refuseLeftovers() const {
  for (const auto &[name, value] : node.attributes)
    if (!takenAttributes.contains(name))
      throw BadInput("its attribute '{}' is not supported", name);
  for (size_t index = 0; index < inputs.size(); ++index)
    if (has(index) && !takenInputs.contains(index))
      throw BadInput("its input {}, '{}', is not supported", index, node.inputs[index]);
  for (size_t index = 0; index < results.size(); ++index)
    if (wants(index) && !results[index])
      throw BadInput("its output {}, '{}', is not supported", index, node.outputs[index]);
}

size_t axisOf(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    throw BadInput("the axis {} is outside a rank of {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

std::vector<size_t> axesOf(const Shape &axes, int64_t rank) {
  if (std::ssize(axes) > formula::kMaxRank)
    throw BadInput("expected at most {} axes, found {}", formula::kMaxRank, axes.size());
  std::vector<size_t> found;
  for (int64_t axis : axes) {
    if (std::ranges::count(found, axisOf(axis, rank)) != 0)
      throw BadInput("the axes {} repeat one", describe(axes));
    found.push_back(axisOf(axis, rank));
  }
  return found;
}

void expectShape(std::string_view what, const Value &value, const Shape &shape) {
  if (value.shape != shape)
    throw BadInput("expected {} of shape {}, found {}", what, describe(shape),
                   describe(value.shape));
}

void expectBroadcastable(std::string_view what, const Value &value, const Shape &shape) {
  if (broadcast(value.shape, shape) != shape)
    throw BadInput("expected {} that broadcasts to {}, found {}", what, describe(shape),
                   describe(value.shape));
}

} // namespace mpk::onnx
