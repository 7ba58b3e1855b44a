#ifndef MPK_RUNTIME_TASKS_SIGNATURE_H
#define MPK_RUNTIME_TASKS_SIGNATURE_H

#include "runtime/program/Program.h"

namespace mpk {

/// The buffers that an operand can be.
struct OperandType {
  /// Real is bf16, f16 or f32.
  enum class Elements { Any, Real, F32, I32 };

  std::vector<BufferKind> kinds;
  Elements elements = Elements::Any;
  /// It has a row for each row that a step can have.
  bool hasStepRows = false;
  bool mayBePacked = false;
  /// The task can take its address from the launch.
  bool mayBePort = false;
};

struct IntegerParameter {
  using Value = int64_t;

  int64_t least;
  int64_t most;
  bool isPowerOfTwo = false;
  /// It changes no bit of the result, so each plan may have its own value.
  bool isPerPlan = false;
};

/// Any finite number.
struct RealParameter {
  using Value = float;
};

struct TextParameter {
  using Value = std::string_view;

  /// If there are none, any text will do.
  std::vector<std::string_view> choices;
};

using ParameterType = std::variant<IntegerParameter, RealParameter, TextParameter>;

/// The operands and parameters of one kind of task. An operand's index is its slot in a task's
/// descriptor.
struct Signature {
  template <typename Type>
  struct Entry {
    std::string name;
    Type type;
    bool isRequired;
  };

  std::vector<Entry<OperandType>> operands;
  std::vector<Entry<ParameterType>> parameters;

  /// Throws BadInput for an operand or a parameter that is missing, unknown or of another type.
  /// Shapes are for the kind to check.
  void check(const Operator &op, std::span<const Buffer> buffers) const;
  /// For two operators of this kind: the first operand or parameter by which their results may
  /// differ.
  std::optional<std::string> findDifference(const Operator &first, const Operator &second) const;
};

/// Throws BadInput if there is no such kind.
const Signature &signatureOf(const std::string &kind);

} // namespace mpk

#endif
