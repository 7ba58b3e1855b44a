#ifndef MPK_RUNTIME_FORMULA_LINEAR_H
#define MPK_RUNTIME_FORMULA_LINEAR_H

#include "runtime/formula/Expr.h"

namespace mpk::formula {

/// An i64 formula as a constant plus multiples of other formulas. Index arithmetic passes through
/// this form, so a chain of reshapes and transposes comes out as the few terms that it amounts to.
class Linear {
public:
  explicit Linear(Expr expr) : pool(expr->pool) { add(expr, 1); }

  Linear &add(Expr expr, int64_t factor);
  /// The one formula that stands for all equal sums.
  Expr build();
  int64_t factorOf(Expr atom) const;

  // For a dividend that is never negative, and a positive divisor.
  static Expr quotient(Expr dividend, int64_t divisor);
  static Expr remainder(Expr dividend, int64_t divisor);

private:
  struct Term {
    Expr atom;
    int64_t factor;
  };
  /// dividend = multiples * unit + rest, and neither is ever negative.
  struct Parts {
    Expr multiples;
    Expr rest;
  };

  static std::optional<Parts> split(Expr dividend, int64_t unit);
  /// The same, for a unit that divides `divisor` and is larger than the rest.
  static std::optional<std::pair<Parts, int64_t>> splitBelow(Expr dividend, int64_t divisor);
  size_t countDivisions() const;
  bool joinOneRemainder();

  Pool *pool;
  std::vector<Term> terms;
  int64_t offset = 0;
};

} // namespace mpk::formula

#endif
