#ifndef MPK_RUNTIME_TASKS_LINEAR_H
#define MPK_RUNTIME_TASKS_LINEAR_H

#include "runtime/device/tasks/LinearLayout.h"
#include "runtime/formula/Expr.h"
#include "runtime/tasks/Matrix.h"

namespace mpk {

using device::LinearLayout;

constexpr int64_t kMaxChunkDepth = 1 << 16;

/// A sum of products, of which one factor is an element of a matrix of weights.
struct WeightedSum {
  formula::Expr sum;
  formula::Expr left;
  /// The load, without the cast that widens it.
  formula::Expr weight;

  /// If the formula's one reduction is such a sum, whose `left` does not depend on `column`.
  static std::optional<WeightedSum> find(formula::Expr formula, formula::Expr column);
  /// Tensor cores take two halves of one type. All else is multiplied in float32.
  MatrixFormat format() const;
};

/// For kRowTile rows, with one slice, one k-step ahead, and no chunk yet.
LinearLayout linearLayoutFor(const MatrixFormat &format, bool isNormed, bool isCentred);

/// Whether a linear task with a ring can be pipelined. It can if activations go to `mma` as
/// one bf16 term, in their own order, and need no statistics before that.
bool suitsPipeline(const MatrixFormat &format, bool isCentred, bool isReordered);

/// A chunk is a multiple of this.
uint32_t chunkUnitOf(const LinearLayout &layout);

/// Throws BadInput unless its chunks are whole iterations, and those whole slots that fit the ring.
/// The names of its parameters start with `prefix`.
void checkLinearLayout(const LinearLayout &layout, const MatrixFormat &format,
                       const std::optional<device::RingLayout> &ring, std::string_view prefix);

} // namespace mpk

#endif
