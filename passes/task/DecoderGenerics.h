#ifndef MPK_PASSES_TASK_DECODERGENERICS_H
#define MPK_PASSES_TASK_DECODERGENERICS_H

#include "passes/graph/Formulas.h"
#include "passes/task/GenericLowering.h"

namespace mpk {

/// The linalg ops over a decoder's rows. Each becomes a generic operator or part of one.
class DecoderGenerics {
public:
  using Buffers = llvm::DenseMap<mlir::Value, uint32_t>;

  /// `ops` are the live ones, in order. Throws BadInput for one that is no formula.
  DecoderGenerics(llvm::ArrayRef<mlir::Operation *> ops, int64_t rows);

  /// For a linalg op over rows. `buffers` has those of all earlier values, and gets its own.
  void lower(mlir::Operation *generic, ProgramBuilder &builder, Buffers &buffers) const;

private:
  graph::FormulaReader reader;
  llvm::DenseMap<mlir::Value, FusedKernel> kernels;
};

} // namespace mpk

#endif
