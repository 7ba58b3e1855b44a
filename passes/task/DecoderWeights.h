#ifndef MPK_PASSES_TASK_DECODERWEIGHTS_H
#define MPK_PASSES_TASK_DECODERWEIGHTS_H

#include "ir/graph/Graph.h"
#include "passes/task/ProgramBuilder.h"

namespace mpk {

/// The buffers of a decoder's weights. One weight has two if only some of its uses are quantised,
/// as a table that is also the output head.
class DecoderWeights {
public:
  /// Adds them to the program, and those that are not packed to `dense` too.
  DecoderWeights(llvm::ArrayRef<mlir::Operation *> ops, const CompileOptions &options,
                 ProgramBuilder &builder, llvm::DenseMap<mlir::Value, uint32_t> &dense);

  /// The buffer that a linear op or experts multiply by.
  uint32_t matrixOf(mlir::OpOperand &use) const;
  /// That of its columns' order, if it has one of its own.
  std::optional<uint32_t> orderOf(mlir::Value matrix) const;

private:
  bool isPacked(mlir::OpOperand &use) const;
  bool isReadDensely(mlir::Value weight) const;
  void addPacked(mlir::Operation *weight, ProgramBuilder &builder);

  std::optional<quant::Code> rounding;
  llvm::DenseMap<mlir::Value, uint32_t> &dense;
  llvm::DenseMap<mlir::Value, uint32_t> packed;
  llvm::DenseMap<mlir::Value, uint32_t> orders;
};

} // namespace mpk

#endif
