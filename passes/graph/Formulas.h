// Between linalg ops and the formulas that lowering, the JSON graph and the runtime work on.

#ifndef MPK_PASSES_GRAPH_FORMULAS_H
#define MPK_PASSES_GRAPH_FORMULAS_H

#include "ir/graph/ElementTypes.h"
#include "ir/graph/Graph.h"
#include "runtime/formula/TensorGraph.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk::graph {

/// A formula of a decoder is made for this many rows, where no compile option says.
constexpr int64_t kFormulaRows = 64;

/// A `linalg.generic` for a tensor with a formula, whose operands `valueOf` gives. With `hasRows`,
/// its first axis is a step's rows.
mlir::Value createGeneric(mlir::OpBuilder &builder, const formula::TensorGraph &tensors,
                          uint32_t tensor, llvm::function_ref<mlir::Value(uint32_t)> valueOf,
                          bool hasRows = false);

/// A module with a `graph.network` of the inputs, and of what the outputs need.
mlir::OwningOpRef<mlir::ModuleOp> createNetwork(mlir::MLIRContext &context,
                                                const formula::TensorGraph &tensors);

/// Reads ops in their order. It throws BadInput for a linalg op that is no formula.
class FormulaReader {
public:
  /// `rows` stands for a dynamic extent.
  explicit FormulaReader(int64_t rows = kFormulaRows) : rows(rows) {}

  /// The result of a tuned op, or of a linalg op that has not been read, is an input.
  uint32_t tensorOf(mlir::Value value);
  uint32_t read(mlir::Operation *generic);
  /// Null for a tensor that only holds a step of a linalg op.
  mlir::Value valueOf(uint32_t tensor) const { return values.lookup(tensor); }

  formula::TensorGraph tensors;

private:
  Shape shapeOf(mlir::Value value) const;
  uint32_t remember(mlir::Value value, uint32_t tensor);

  int64_t rows;
  llvm::DenseMap<mlir::Value, uint32_t> known;
  llvm::DenseMap<uint32_t, mlir::Value> values;
};

formula::TensorGraph readNetwork(NetworkOp network);

} // namespace mpk::graph

#endif
