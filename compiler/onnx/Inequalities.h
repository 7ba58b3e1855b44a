#ifndef MPK_COMPILER_ONNX_INEQUALITIES_H
#define MPK_COMPILER_ONNX_INEQUALITIES_H

#include "runtime/formula/Expr.h"

namespace mpk::onnx {

/// Sums of i64 formulas within this cannot wrap.
constexpr formula::Interval kSmallIntegers = {-(int64_t(1) << 48), int64_t(1) << 48};

/// False only if no values of their indices make all these i64 formulas at least 0. Each is read as
/// a linear sum, in which any other term is an unknown within its range.
bool mayAllHold(const formula::Exprs &nonNegative);

} // namespace mpk::onnx

#endif
