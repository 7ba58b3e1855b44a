#ifndef MPK_RUNTIME_TASKS_FORMULAOPERATION_H
#define MPK_RUNTIME_TASKS_FORMULAOPERATION_H

#include "runtime/device/tasks/Operands.h"
#include "runtime/formula/Walk.h"
#include "runtime/tasks/Operation.h"

namespace mpk {

/// What the kinds that run a formula share. Its operands are `input0` and so on, each indexed by a
/// row and a column. What a tile reads follows from the ranges of those indices.
class FormulaOperation : public Operation, protected device::FormulaOperands {
public:
  int64_t streamedBytes(const Tile &tile, int64_t position) const override;

protected:
  explicit FormulaOperation(Subject subject);

  /// Once the kind knows the extents of its axes.
  void takeFormula(const Shape &shape);
  /// For these ranges of the axes, and a write of `written`.
  std::vector<Access> accessesOf(std::span<const Range> ranges, const Tile &written) const;
  /// For FormulaCode. A dense operand is one long row.
  formula::Expr addressed(formula::Expr part) const;
  /// With the members that tasks/Formula.cuh needs.
  Specialisation startSpecialisation(const char *header, const char *task) const;

  mutable formula::Pool pool;
  Operand output;
  std::vector<Operand> inputs;
  formula::Exprs axes;
  formula::Expr body;

private:
  std::optional<formula::Listing> listing;
};

} // namespace mpk

#endif
