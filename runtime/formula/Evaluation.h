#ifndef MPK_RUNTIME_FORMULA_EVALUATION_H
#define MPK_RUNTIME_FORMULA_EVALUATION_H

#include "runtime/formula/Walk.h"

namespace mpk::formula {

/// Computes a formula on the host: for shapes, and for weights that are derived from others.
class Evaluation {
public:
  /// Gives an element of a tensor.
  using Loader = std::function<Scalar(int64_t tensor, std::span<const Scalar> indices)>;

  /// `indices` are all that are free in it. What does not depend on the last is computed again only
  /// when another changes.
  Evaluation(Expr formula, Exprs indices, Loader loader);

  Scalar at(std::span<const int64_t> place);
  /// The lines that it has run.
  int64_t work() const { return linesRun; }

private:
  void run(const std::vector<uint32_t> &lines);
  Scalar reduction(const Listing::Line &line);

  Exprs indices;
  Loader loader;
  Listing listing;
  std::vector<Scalar> values;
  std::optional<Shape> current;
  int64_t linesRun = 0;
};

/// The place of an element in row-major order. Throws BadInput if it is outside.
int64_t placeOf(std::span<const Scalar> indices, const Shape &shape);

} // namespace mpk::formula

#endif
