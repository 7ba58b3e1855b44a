#ifndef MPK_COMPILER_ONNX_CALL_H
#define MPK_COMPILER_ONNX_CALL_H

#include "compiler/onnx/Builder.h"
#include "runtime/formats/Onnx.h"

#include <set>

namespace mpk::onnx {

/// One node, as its operator sees it. Its functions throw BadInput. An input or an attribute that
/// the operator does not take is refused afterwards, so one that a later opset adds cannot be
/// ignored.
class Call {
public:
  Call(Builder &builder, const Node &node, int64_t opset, std::vector<std::optional<Value>> inputs)
      : builder(builder), opset(opset), results(node.outputs.size()), node(node),
        inputs(std::move(inputs)) {}

  size_t inputCount() const { return inputs.size(); }
  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  Value input(size_t index);
  Value input(size_t index, int64_t leastRank, int64_t mostRank = formula::kMaxRank);
  Value realInput(size_t index, int64_t leastRank = 0, int64_t mostRank = formula::kMaxRank);
  /// One with the type of `other`.
  Value inputLike(size_t index, const Value &other);
  /// One element, or `otherwise` if the input is absent.
  Expr scalar(size_t index, Expr otherwise = {});

  // For inputs that decide shapes.
  Shape constantIntegers(size_t index);
  std::vector<double> constantReals(size_t index);
  int64_t constantInteger(size_t index);
  /// An attribute in old opsets, and an input since.
  std::optional<Shape> list(const std::string &attribute, size_t index);

  // The same as formulas, which may have open lengths.
  Exprs sizes(size_t index);
  Exprs sizes(const std::string &attribute, size_t index);
  /// An input that is a shape.
  Shape extents(size_t index);
  Expr extentOf(const Value &value, size_t axis) const {
    return builder.lengths.formulaOf(value.shape[axis]);
  }
  void expectFixedInputs() const;

  template <typename T>
  std::optional<T> find(const std::string &attribute) {
    const Attribute *held = take(attribute);
    if (!held)
      return std::nullopt;
    if (const T *value = std::get_if<T>(held))
      return *value;
    // JSON does not tell 2 from 2.0, nor the kind of an empty list.
    if constexpr (std::is_same_v<T, double>)
      if (const auto *whole = std::get_if<int64_t>(held))
        return double(*whole);
    if constexpr (std::is_same_v<T, std::vector<double>>)
      if (const auto *wholes = std::get_if<Shape>(held))
        return T(wholes->begin(), wholes->end());
    throw BadInput("its attribute '{}' has a value of the wrong kind", attribute);
  }

  int64_t integer(const std::string &attribute, int64_t otherwise) {
    return find<int64_t>(attribute).value_or(otherwise);
  }
  int64_t integer(const std::string &attribute);
  /// A required one, from 1 to the most elements in a tensor.
  int64_t count(const std::string &attribute);
  bool flag(const std::string &attribute, bool otherwise = false) {
    return integer(attribute, otherwise) != 0;
  }
  double real(const std::string &attribute, double otherwise) {
    return find<double>(attribute).value_or(otherwise);
  }
  /// The first is the default.
  std::string choice(const std::string &attribute, const std::vector<std::string> &supported);
  /// For one that has no effect on what is computed here.
  void ignore(std::initializer_list<std::string> attributes);
  /// Refuses another value than this.
  void expectDefault(const std::string &attribute, int64_t value);
  ElementType elementType(int64_t code) const;

  bool wants(size_t output) const {
    return output < node.outputs.size() && !node.outputs[output].empty();
  }
  void give(size_t output, Value value);
  /// Gives the first output.
  void give(ElementType type, const Shape &shape, const Builder::Formula &element) {
    give(0, builder.compute(type, shape, element));
  }
  void refuseLeftovers() const;

  Expr integerExpr(int64_t value) const { return builder.pool().integer(value); }

  Builder &builder;
  int64_t opset;
  std::vector<std::optional<Value>> results;

private:
  Value integerInput(size_t index);
  const Attribute *take(const std::string &attribute);

  const Node &node;
  std::vector<std::optional<Value>> inputs;
  std::set<size_t> takenInputs;
  std::set<std::string> takenAttributes;
};

/// A negative axis counts from the end.
size_t axisOf(int64_t axis, int64_t rank);
/// They must differ.
std::vector<size_t> axesOf(const Shape &axes, int64_t rank);
void expectShape(std::string_view what, const Value &value, const Shape &shape);
void expectBroadcastable(std::string_view what, const Value &value, const Shape &shape);

template <typename T>
std::vector<T> with(std::vector<T> list, size_t place, std::type_identity_t<T> entry) {
  list[place] = entry;
  return list;
}

template <typename T>
std::vector<T> part(const std::vector<T> &list, size_t begin, size_t end = SIZE_MAX) {
  return {list.begin() + begin, list.begin() + std::min(end, list.size())};
}

template <typename T>
std::vector<T> joined(std::vector<T> list, const std::vector<T> &more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

} // namespace mpk::onnx

#endif
