#ifndef MPK_RUNTIME_TASKS_ARGUMENTS_H
#define MPK_RUNTIME_TASKS_ARGUMENTS_H

#include "runtime/tasks/Signature.h"
#include "support/Error.h"

namespace mpk {

/// A buffer in a role, or none.
struct Operand {
  const Buffer *buffer = nullptr;
  uint32_t index = 0;
  unsigned slot = 0;
  std::string role;

  explicit operator bool() const { return buffer != nullptr; }
  const Buffer *operator->() const { return buffer; }
};

template <typename T>
struct OptionalParameter : std::optional<T> {
  std::string name;

  /// For a parameter that other arguments call for. Throws BadInput if it is absent.
  T needed() const {
    if (!*this)
      throw BadInput("the parameter '{}' is missing", name);
    return **this;
  }
};

/// The base of a kind's description, which has a member for each operand and parameter:
///
///   struct ClipArguments : Arguments {
///     using Arguments::Arguments;
///     Operand input = required("input", kRows);
///     float bound = required("bound", kReal);
///   };
///
/// Made from a Signature, it records its members there. Made from an operator that has passed that
/// signature's check, it holds the operator's values.
class Arguments {
public:
  explicit Arguments(Signature &recorded) : recorded(&recorded) {}
  Arguments(const Program &program, const Operator &op) : boundProgram(&program), boundOp(&op) {}

protected:
  using Elements = OperandType::Elements;

  static inline const OperandType kRows{{BufferKind::Scratch}, Elements::F32, true};
  static inline const OperandType kRealRows{{BufferKind::Scratch}, Elements::Real, true};
  /// Rows, or an output, which has a row for each that the step asks for.
  static inline const OperandType kResultRows{
      {BufferKind::Scratch, BufferKind::Output}, Elements::Real, true};
  static inline const OperandType kWeight{{BufferKind::Weight}, Elements::Real};
  static inline const OperandType kOrder{{BufferKind::Weight}, Elements::I32};
  static inline const OperandType kRotaryTable{{BufferKind::Rotary}, Elements::F32};
  static inline const OperandType kCache{{BufferKind::Cache}, Elements::Real};
  static inline const OperandType kMatrix{{BufferKind::Weight}, Elements::Real, false, true};

  static constexpr RealParameter kReal{};
  static inline const TextParameter kText;
  static inline const TextParameter kActivation{
      {"silu", "relu", "gelu", "gelu_tanh", "soft_cap", "scale"}};
  static IntegerParameter between(int64_t least, int64_t most) { return {least, most}; }
  static IntegerParameter powerOfTwo(int64_t least, int64_t most) { return {least, most, true}; }
  static IntegerParameter perPlan(IntegerParameter type) {
    type.isPerPlan = true;
    return type;
  }

  Operand required(std::string role, const OperandType &type) {
    return bind(std::move(role), type, true);
  }
  Operand optional(std::string role, const OperandType &type) {
    return bind(std::move(role), type, false);
  }
  /// Optional operands in consecutive slots, named `stem0`, `stem1` and so on.
  std::vector<Operand> numbered(std::string_view stem, unsigned count, const OperandType &type);

  template <typename Type, typename Value = Type::Value>
  Value required(std::string name, const Type &type) {
    return bind<Value>(std::move(name), type, true).value_or(Value());
  }
  template <typename Type, typename Value = Type::Value>
  OptionalParameter<Value> optional(std::string name, const Type &type) {
    return bind<Value>(std::move(name), type, false);
  }
  /// 1, or else 0 or absent.
  bool flag(std::string name) { return optional(std::move(name), between(0, 1)).value_or(0) == 1; }

private:
  Operand bind(std::string role, const OperandType &type, bool isRequired);

  template <typename Value, typename Type>
  OptionalParameter<Value> bind(std::string name, const Type &type, bool isRequired) {
    using Stored =
        std::conditional_t<std::is_integral_v<Value>, int64_t,
                           std::conditional_t<std::is_same_v<Value, float>, double, std::string>>;
    std::optional<Value> value;
    if (recorded)
      recorded->parameters.push_back({name, type, isRequired});
    else if (auto found = boundOp->parameters.find(name); found != boundOp->parameters.end())
      value = static_cast<Value>(std::get<Stored>(found->second));
    return {value, std::move(name)};
  }

  Signature *recorded = nullptr;
  const Program *boundProgram = nullptr;
  const Operator *boundOp = nullptr;
  unsigned nextSlot = 0;
};

} // namespace mpk

#endif
