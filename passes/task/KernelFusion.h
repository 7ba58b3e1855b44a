#ifndef MPK_PASSES_TASK_KERNELFUSION_H
#define MPK_PASSES_TASK_KERNELFUSION_H

#include "runtime/formula/TensorGraph.h"

namespace mpk {

/// What one generic or product operator computes.
struct FusedKernel {
  /// The tensor that it writes.
  uint32_t tensor;
  /// Of the formula's axes. It has as many elements as the tensor, in the same order.
  Shape shape;
  /// It loads only stored tensors and the results of earlier kernels.
  formula::Expr formula;
};

/// The kernels that the graph's outputs need, in order. Every other tensor becomes part of their
/// formulas. With `keepsShapes`, a kernel has its tensor's own shape.
std::vector<FusedKernel> fuseKernels(const formula::TensorGraph &tensors, bool keepsShapes);

/// A sum of products that suits tensor cores: the axes up to `firstRow` are a batch, and those from
/// `firstColumn` on are columns.
struct ProductAxes {
  size_t firstRow;
  size_t firstColumn;
  int64_t depth;
};

std::optional<ProductAxes> findProduct(formula::Expr formula, const Shape &shape);

} // namespace mpk

#endif
