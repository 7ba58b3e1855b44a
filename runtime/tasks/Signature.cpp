#include "runtime/tasks/Signature.h"

#include "support/Error.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <fmt/format.h>
#include <ranges>

namespace mpk {
namespace {

std::string_view describe(BufferKind kind) {
  constexpr std::string_view kNames[] = {"a weight",  "a rotary table", "a cache",    "scratch",
                                         "an output", "an input",       "a constant", "an inbox"};
  return kNames[static_cast<int>(kind)];
}

std::string alternatives(std::span<const std::string_view> words) {
  if (words.size() == 1)
    return std::string(words.front());
  return fmt::format("{} or {}", fmt::join(words.first(words.size() - 1), ", "), words.back());
}

void checkOperand(const std::string &role, const OperandType &type, const Buffer &buffer) {
  if (std::ranges::count(type.kinds, buffer.kind) == 0) {
    std::vector<std::string_view> kinds(type.kinds.size());
    std::ranges::transform(type.kinds, kinds.begin(), describe);
    throw BadInput("'{}' must be {}, found {}", role, alternatives(kinds), describe(buffer.kind));
  }
  if (buffer.packing && !type.mayBePacked)
    throw BadInput("'{}' cannot be packed", role);
  if (buffer.isPort() && !type.mayBePort)
    throw BadInput("'{}' cannot be a port", role);
  auto expect = [&](bool holds, std::string_view elements) {
    if (!holds && !buffer.packing)
      throw BadInput("'{}' must hold {}, found {}", role, elements, toString(buffer.type));
  };
  using enum OperandType::Elements;
  expect(type.elements != Real || isTunedType(buffer.type), "bf16, f16 or f32");
  expect(type.elements != F32 || buffer.type == ElementType::F32, "f32");
  expect(type.elements != I32 || buffer.type == ElementType::I32, "i32");
}

struct ParameterCheck {
  const std::string &name;
  const Parameter &parameter;

  template <typename T>
  const T &as(std::string_view what) const {
    if (!std::holds_alternative<T>(parameter))
      throw BadInput("expected {} as the parameter '{}'", what, name);
    return std::get<T>(parameter);
  }

  void operator()(const IntegerParameter &type) const {
    int64_t value = as<int64_t>("an integer");
    if (value < type.least || value > type.most)
      throw BadInput("'{}' must be {} to {}, found {}", name, type.least, type.most, value);
    if (type.isPowerOfTwo && !std::has_single_bit(static_cast<uint64_t>(value)))
      throw BadInput("'{}' must be a power of two, found {}", name, value);
  }

  void operator()(const RealParameter & /*type*/) const {
    if (auto value = static_cast<float>(as<double>("a float")); !std::isfinite(value))
      throw BadInput("'{}' must be finite, found {}", name, value);
  }

  void operator()(const TextParameter &type) const {
    const auto &value = as<std::string>("a string");
    if (!type.choices.empty() && std::ranges::count(type.choices, value) == 0)
      throw BadInput("'{}' must be {}, found '{}'", name, alternatives(type.choices), value);
  }
};

template <typename Type>
const Type &typeOf(const std::vector<Signature::Entry<Type>> &entries, const Operator &op,
                   std::string_view what, const std::string &name) {
  auto entry = std::ranges::find(entries, name, &Signature::Entry<Type>::name);
  if (entry != entries.end())
    return entry->type;
  std::vector<std::string_view> names(entries.size());
  std::ranges::copy(entries | std::views::transform(&Signature::Entry<Type>::name), names.begin());
  throw BadInput("this {} has no use for {} '{}'; it takes {}", op.kind, what, name,
                 names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
}

} // namespace

std::optional<std::string> Signature::findDifference(const Operator &first,
                                                     const Operator &second) const {
  for (const auto &operand : operands)
    if (first.operand(operand.name) != second.operand(operand.name))
      return operand.name;
  auto valueIn = [](const Operator &op, const std::string &name) {
    auto found = op.parameters.find(name);
    return found == op.parameters.end() ? std::nullopt : std::optional(found->second);
  };
  for (const auto &[name, type, isRequired] : parameters)
    if (const auto *integer = std::get_if<IntegerParameter>(&type);
        !(integer && integer->isPerPlan) && valueIn(first, name) != valueIn(second, name))
      return name;
  return std::nullopt;
}

void Signature::check(const Operator &op, std::span<const Buffer> buffers) const {
  for (const auto &[role, buffer] : op.operands)
    checkOperand(role, typeOf(operands, op, "an operand", role), buffers[buffer]);
  for (const auto &[name, value] : op.parameters)
    std::visit(ParameterCheck{name, value}, typeOf(parameters, op, "a parameter", name));
  for (const auto &operand : operands)
    if (operand.isRequired && !op.operand(operand.name))
      throw BadInput("the operand '{}' is missing", operand.name);
  for (const auto &parameter : parameters)
    if (parameter.isRequired && !op.parameters.contains(parameter.name))
      throw BadInput("the parameter '{}' is missing", parameter.name);
}

} // namespace mpk
