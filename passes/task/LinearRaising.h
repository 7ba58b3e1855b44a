#ifndef MPK_PASSES_TASK_LINEARRAISING_H
#define MPK_PASSES_TASK_LINEARRAISING_H

#include "passes/task/GenericTuning.h"
#include "runtime/tasks/Linear.h"

namespace mpk {

/// A network's kernel that the linear task can run: a product of a few rows with the whole of a
/// stored matrix, which may be transposed.
class RaisedLinear {
public:
  /// For each kernel. None is raised whose matrix would then be on the device twice.
  static std::vector<std::optional<RaisedLinear>> findAll(const formula::TensorGraph &tensors,
                                                          std::span<const FusedKernel> kernels);

  /// The matrix with an aligned row for each column of the result, unless it is stored so. Kernels
  /// can share it if its name is equal.
  const std::optional<Buffer> &rearranged() const { return copy; }
  const formula::Tensor &stored() const { return tensors[product.weight->number]; }
  /// The kernel, reading that buffer as the tensor `matrix` of the graph.
  FusedKernel kernelOver(uint32_t matrix) const;
  int64_t rows() const { return volumeOf(kernel.shape) / column->extent; }
  KernelChoice tune(const CompileOptions &options) const;

private:
  static std::optional<RaisedLinear> find(const formula::TensorGraph &tensors,
                                          const FusedKernel &kernel);

  RaisedLinear(const formula::TensorGraph &tensors, const FusedKernel &kernel, WeightedSum product,
               formula::Expr column)
      : tensors(tensors), kernel(kernel), product(product), column(column), copy(findCopy()) {}

  std::optional<Buffer> findCopy() const;

  const formula::TensorGraph &tensors;
  FusedKernel kernel;
  WeightedSum product;
  formula::Expr column;
  std::optional<Buffer> copy;
};

/// Whether the linear tasks among these kernels should take their weights from a ring.
bool suitsRing(std::span<const FusedKernel> kernels,
               std::span<const std::optional<RaisedLinear>> linears, const CompileOptions &options);

} // namespace mpk

#endif
