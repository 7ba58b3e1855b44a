#ifndef MPK_COMPILER_CODEGEN_FORMULACODE_H
#define MPK_COMPILER_CODEGEN_FORMULACODE_H

#include "runtime/formula/Walk.h"

namespace mpk {

/// A formula as CUDA statements over tasks/Formula.cuh, one for each node. Its loads are of a row
/// and a column, and their tensors are places in the descriptor.
class FormulaCode {
public:
  using Names = std::vector<std::pair<formula::Expr, std::string>>;

  /// `given` are the nodes that the caller has in variables. `loops` are as a Listing's.
  FormulaCode(formula::Expr formula, const Names &given, const formula::Exprs &loops = {});

  /// With `byTeam`, the variable `team` shares out each reduction.
  std::string statements(size_t level, bool byTeam = false) const;
  /// The result as it is stored.
  std::string result() const;
  /// The types and names of the outermost variables that the innermost level uses.
  std::vector<std::pair<std::string, std::string>> carried() const;

private:
  std::string statements(const std::vector<uint32_t> &lines, int depth, bool byTeam) const;
  std::string loop(uint32_t line, int depth, bool byTeam) const;
  std::string valueOf(const formula::Listing::Line &line) const;
  std::string nameOf(uint32_t line) const;

  formula::Listing listing;
  formula::ExprMap<std::string> given;
};

} // namespace mpk

#endif
