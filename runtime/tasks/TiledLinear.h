#ifndef MPK_RUNTIME_TASKS_TILEDLINEAR_H
#define MPK_RUNTIME_TASKS_TILEDLINEAR_H

#include "runtime/device/tasks/TiledLayout.h"
#include "runtime/tasks/Matrix.h"

namespace mpk {

/// How the tiled product multiplies by a matrix. It scales quantised weights before the product.
struct TiledFormat {
  MatrixFormat stored;
  ElementType operand;
  /// In how many terms the tensor cores get an activation, and a weight.
  int64_t terms;
  int64_t weightTerms;
  /// Whether the weights must be converted in shared memory.
  bool isConverted;

  static TiledFormat of(const Buffer &matrix, const CompileOptions &options, bool isExperts);

  /// The columns of each term of staged activations.
  int64_t termWidth() const { return termWidthOf(stored.depth, operand); }
  static int64_t termWidthOf(int64_t depth, ElementType operand);
};

/// The rows of a table that has room for the blocks of any routing.
int64_t blockTableRows(int64_t assignments, int64_t experts);

} // namespace mpk

#endif
