// Ways through a formula. Each meets a shared node once.

#ifndef MPK_RUNTIME_FORMULA_WALK_H
#define MPK_RUNTIME_FORMULA_WALK_H

#include "runtime/formula/Expr.h"

namespace mpk::formula {

/// Operands come before their users.
Exprs nodesOf(Expr root);
Exprs nodesOf(Expr root, Op op);
/// The tensors that it loads, in the order of first use.
std::vector<uint32_t> tensorsOf(Expr root);

using Substitutions = std::vector<std::pair<Expr, Expr>>;

/// Replaces nodes, all at once. A constant stands for an index with one value, and stays.
Expr substitute(Expr root, const Substitutions &substitutions);
/// A tensor's formula at other indices than its own axes.
Expr substituteAxes(Expr body, const Exprs &indices);
/// Rebuilds from the leaves up, and passes each load through `replace`. `done` can be kept.
Expr replaceLoads(Expr root, const std::function<Expr(Expr load)> &replace, ExprMap<Expr> &done);
Expr replaceLoads(Expr root, const std::function<Expr(Expr load)> &replace);

/// A formula as straight-line code, with each node in the outermost loop that can hold it.
struct Listing {
  struct Line {
    Expr node;
    /// The lines that give its operands.
    std::vector<uint32_t> operands;
    /// For a reduction, the lines to run for each value of its index.
    std::vector<uint32_t> loop = {};
  };

  /// The caller has one loop for each of `loops`, from outer to inner.
  Listing(Expr root, const Exprs &loops);

  std::vector<Line> lines;
  /// The lines outside those loops, then those in each.
  std::vector<std::vector<uint32_t>> levels;
  uint32_t result = 0;
};

} // namespace mpk::formula

#endif
