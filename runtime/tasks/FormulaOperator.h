#ifndef MPK_RUNTIME_TASKS_FORMULAOPERATOR_H
#define MPK_RUNTIME_TASKS_FORMULAOPERATOR_H

#include "runtime/formula/Walk.h"
#include "runtime/tasks/CheckedOperator.h"

namespace mpk {

/// Its inputs are each indexed by a row and a column.
struct FormulaArguments : Arguments {
  using Arguments::Arguments;
  using enum BufferKind;

  Operand output = required("output", OperandType{.kinds = {Scratch, Output}, .mayBePort = true});
  std::vector<Operand> inputs =
      numbered("input", formula::kMaxInputs,
               OperandType{.kinds = {Scratch, Weight, Constant, Input, Output}, .mayBePort = true});
  std::string_view text = required("formula", kText);
};

/// What the kinds that run a formula share. What a tile reads follows from the ranges of the
/// formula's indices.
class FormulaOperator : public CheckedOperator {
public:
  static constexpr bool kSuitsNetworks = true;

  int64_t streamedBytes(const Tile &tile, int64_t position) const override;

protected:
  /// `arguments` must stay in place.
  FormulaOperator(Subject subject, const FormulaArguments &arguments);

  /// Once the kind knows the extents of its axes.
  void parse(const Shape &shape);
  /// For these ranges of the axes, and a write of `written`.
  std::vector<Access> accessesOf(std::span<const Range> ranges, const Tile &written) const;
  /// As a Specialisation has it. A dense operand is one long row.
  formula::Expr addressed(formula::Expr part) const;
  /// It stands for the value of a reduction, which the task computes.
  formula::Expr sumVariable() const;
  /// With the members that tasks/Formula.cuh needs.
  Specialisation startSpecialisation(const char *header, const char *task) const;

  mutable formula::Pool pool;
  formula::Exprs axes;
  formula::Expr body;

private:
  const FormulaArguments &arguments;
  /// Those that are present.
  size_t inputCount = 0;
  std::optional<formula::Listing> listing;
};

} // namespace mpk

#endif
