// Each operator writes its results as formulas of its inputs. To add one, write that function in a
// file of operators/, and a line in the file's table.

#ifndef MPK_COMPILER_ONNX_OPERATORS_H
#define MPK_COMPILER_ONNX_OPERATORS_H

#include "compiler/onnx/Call.h"

namespace mpk::onnx {

/// onnxruntime's own operators are named with this before them.
constexpr std::string_view kMicrosoft = "com.microsoft.";

struct Operator {
  std::string name;
  std::function<void(Call &)> expand;
  /// Older opsets give it a meaning that no leftover attribute would show.
  int64_t since = 1;
  /// Other operators are refused where a decoder's tensor has an axis of positions.
  bool takesLengths = false;

  void apply(Call &call) const;
};

using Operators = std::vector<Operator>;

Operators attentionOperators();
Operators constantOperators();
Operators indexingOperators();
Operators normOperators();
Operators pointwiseOperators();
Operators productOperators();
Operators reductionOperators();
Operators resamplingOperators();
Operators viewOperators();
Operators windowOperators();

/// Null if it is not supported.
const Operator *findOperator(const std::string &domain, const std::string &name);

// What several files share.
Value concatenate(Builder &builder, std::vector<Value> parts, size_t axis);
Value transpose(Builder &builder, const Value &value, const std::vector<size_t> &order);
/// An index from data, checked against its axis.
Expr checkedIndex(Expr index, int64_t extent);
/// The same where lengths may be open. A table that positions index then ends the context.
Expr indexInto(const Value &x, size_t axis, Expr index);
/// `score(k)` for k below `extent`, as probabilities. With `zeroesMasked`, a row of -inf gives
/// zeros.
Expr softmax(const Builder &builder, int64_t extent, Expr own,
             const std::function<Expr(Expr)> &score, bool zeroesMasked = false);

} // namespace mpk::onnx

#endif
