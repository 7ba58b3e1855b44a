#ifndef MPK_COMPILER_ONNX_PROVER_H
#define MPK_COMPILER_ONNX_PROVER_H

#include "compiler/onnx/Lengths.h"

namespace mpk::onnx {

class Builder;

/// Shows what holds of a formula at all open lengths, and at all values of its indices.
class Prover {
public:
  explicit Prover(Builder &builder) : builder(builder) {}

  /// With each comparison of integers decided that always comes out the same.
  Expr settle(Expr value);
  /// The most positions, up to the limit, within which a flat truth that is no data is shown to
  /// hold: case by case, or by computing all of it where it reads tables.
  int64_t reachOf(Expr truth);
  bool shows(Expr truth);
  /// `value` over the position of `row` instead. Null if it depends on the lengths in another way.
  Expr byPosition(Expr value, Expr row, Expr position);

  /// The same number as an i64, if the arithmetic that gives it is exact. Else null.
  static Expr asInteger(Expr value);
  /// The first comparison, minimum or maximum of such numbers in it that loads nothing, or null.
  static Expr firstChoiceIn(Expr value);

private:
  struct Case {
    /// Each is at least 0.
    Exprs facts = {};
    formula::ExprMap<Expr> settled = {};

    Case given(const Exprs &more) const;
  };
  /// A case whose truth still depends on a table, or on arithmetic that is not linear.
  struct OpenCase {
    Case known;
    Expr truth;
    /// No call this short has the case.
    int64_t reach;
  };
  struct Search {
    int64_t reach;
    int casesLeft;
    std::vector<OpenCase> open = {};
  };

  bool excludes(const Case &known, Expr nonNegative) const;
  Expr settle(Expr value, Case &known);
  Expr decide(Expr node, const Case &known) const;
  Expr joinBranches(Expr condition, Expr chosen, Expr otherwise, const Case &known);
  void search(Expr truth, Case known, Search &state);
  Expr overPositions(Expr value);
  Expr claimOf(OpenCase &open, Expr whole);
  int64_t reachByComputing(Expr truth);

  Builder &builder;
  Case always;
  int64_t limitOfAlways = 0;
  /// For each index of a row, that of its position.
  formula::ExprMap<Expr> positions;
  int64_t computedNodes = 0;
};

} // namespace mpk::onnx

#endif
