// What each operator computes, and the values that it can give.

#ifndef MPK_RUNTIME_FORMULA_SEMANTICS_H
#define MPK_RUNTIME_FORMULA_SEMANTICS_H

#include "runtime/formula/Expr.h"

namespace mpk::formula {

/// For a node that is no index, load or reduction. `checked` throws BadInput if out of range.
Scalar compute(const Node &node, std::span<const Scalar> operands);
Scalar combine(Op combiner, ElementType type, Scalar a, Scalar b);

Interval rangeOfType(ElementType type);
/// Loads are proved to stay inside their tensors by this, so it never says too little.
Interval rangeOf(const Node &node, std::span<const Interval> operands);
/// About how many elements apart the loads of neighbouring values of `index` are, at most, where
/// each load's last index is its place in memory.
int64_t spreadOf(Expr expr, Expr index);

} // namespace mpk::formula

#endif
