#ifndef MPK_PASSES_TASK_LINEARRAISING_H
#define MPK_PASSES_TASK_LINEARRAISING_H

#include "passes/task/GenericTuning.h"
#include "runtime/tasks/Linear.h"

namespace mpk {

/// A network's kernel that the linear task can run: a product of a few rows with the whole of a
/// stored matrix, which may be transposed.
class RaisedLinear {
public:
  static std::optional<RaisedLinear> find(const formula::TensorGraph &tensors,
                                          const FusedKernel &kernel);

  /// The matrix, with a row for each column of the result. Kernels can share it if its name is
  /// equal.
  Buffer matrix() const;
  /// The kernel, reading that matrix as the tensor `matrix` of the graph.
  FusedKernel kernelOver(uint32_t matrix) const;
  int64_t rows() const { return volumeOf(kernel.shape) / column->extent; }
  KernelChoice tune(const CompileOptions &options) const;

private:
  RaisedLinear(const formula::TensorGraph &tensors, const FusedKernel &kernel, WeightedSum product,
               formula::Expr column)
      : tensors(tensors), kernel(kernel), product(product), column(column) {}

  const formula::TensorGraph &tensors;
  const FusedKernel &kernel;
  WeightedSum product;
  formula::Expr column;
};

/// Whether the linear tasks among these kernels should take their weights from a ring.
bool suitsRing(const formula::TensorGraph &tensors, std::span<const FusedKernel> kernels,
               const CompileOptions &options);

} // namespace mpk

#endif
