// Formulas as text, which JSON graphs keep: every later release must read it. See
// docs/json-graph.md.

#ifndef MPK_RUNTIME_FORMULA_TEXT_H
#define MPK_RUNTIME_FORMULA_TEXT_H

#include "runtime/formula/Expr.h"

namespace mpk::formula {

/// Of one formula, so that walks of it stay within the stack and its kernel compiles soon.
constexpr size_t kMaxNodes = 2048;

/// `tensors[n]` is written as `xn`. The text does not depend on how the nodes were made.
std::string toText(Expr formula, const std::vector<uint32_t> &tensors);

/// `load(n, indices)` gives an element of `xn`, for n below `operands`. Throws BadInput with the
/// column of a fault.
Expr parseFormula(Pool &pool, std::string_view text, const Shape &shape, size_t operands,
                  const std::function<Expr(size_t, Exprs)> &load);

} // namespace mpk::formula

#endif
