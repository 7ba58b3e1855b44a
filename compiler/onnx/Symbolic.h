#ifndef MPK_COMPILER_ONNX_SYMBOLIC_H
#define MPK_COMPILER_ONNX_SYMBOLIC_H

#include "compiler/onnx/Lengths.h"

namespace mpk::onnx {

class Builder;

/// Thrown for a graph whose shapes or branches differ without a past, or for one row. It must be
/// imported for each of these parts of its calls.
struct SplitCalls {
  Calls least;
  Calls more;
};

/// Works out the values that follow from open lengths, as formulas of them.
class Symbolic {
public:
  /// A node whose shape or branch was chosen as it is for at most `reach` positions.
  struct Assumption {
    std::string node;
    int64_t reach;
  };

  explicit Symbolic(Builder &builder) : builder(builder) {}

  /// Loads only inputs, weights and reductions.
  Expr flat(Expr value);
  /// The tensor that a flat formula came from.
  std::optional<uint32_t> originOf(Expr value) const;

  /// A size without its comparisons, as it is for short sequences. Where that changes is an
  /// assumption, or with `endsTable` the limit on positions.
  Expr choose(Expr size, bool endsTable = false);
  /// Without a reduction if it has a closed form.
  Expr reduce(formula::Op combiner, Expr index, Expr term);
  /// Lowers the limit on positions to where the index would leave a table's axis.
  void keepInside(Expr index, int64_t extent);

  std::vector<Assumption> assumptions;

private:
  void splitCalls(Expr choice) const;
  Expr extremeOf(formula::Op combiner, Expr index, Expr term);

  Builder &builder;
  formula::ExprMap<Expr> flattened;
  formula::ExprMap<uint32_t> origins;
  int depth = 0;
};

} // namespace mpk::onnx

#endif
