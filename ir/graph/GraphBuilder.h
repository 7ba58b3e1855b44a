#ifndef MPK_IR_GRAPH_GRAPHBUILDER_H
#define MPK_IR_GRAPH_GRAPHBUILDER_H

#include "ir/graph/Graph.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk::graph {

/// Creates unfused ops and infers their types. It verifies nothing.
class GraphBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Loads the dialects.
  explicit GraphBuilder(mlir::MLIRContext &context);

  /// A module with an empty model, which receives the ops that follow.
  mlir::OwningOpRef<mlir::ModuleOp> startModel(int64_t contextLength);
  /// Gives the ops that follow a named location.
  void setName(const llvm::Twine &name);

  /// The type that the IR prints as `name`, or null if no weight can have it.
  mlir::Type weightElementType(llvm::StringRef name);

  mlir::Value tokens();
  mlir::Value positions();
  mlir::Value weight(llvm::StringRef name, mlir::Type element, llvm::ArrayRef<int64_t> shape);
  mlir::Value embedding(mlir::Value tokens, mlir::Value table);
  mlir::Value rmsNorm(mlir::Value input, mlir::Value weight, float epsilon);
  mlir::Value activation(mlir::Value input, Activation function);
  mlir::Value linear(mlir::Value input, mlir::Value weight, mlir::Value bias = {});
  mlir::Value rotary(mlir::Value input, int64_t headSize, FrequenciesAttr frequencies);
  /// The scale is 1 / sqrt(headSize) unless given.
  mlir::Value attention(mlir::Value query, mlir::Value key, mlir::Value value, int64_t headSize,
                        std::optional<float> scale = {});
  mlir::Value add(mlir::Value left, mlir::Value right);
  mlir::Value mul(mlir::Value left, mlir::Value right);
  mlir::Value custom(FunctionAttr function, mlir::ValueRange inputs, mlir::ValueRange weights,
                     int64_t width);
  void output(mlir::Value logits);

private:
  mlir::Type rowsOf(int64_t width);
};

/// Runs `check`, and returns the first error that it emits in place of printing it.
std::optional<std::string> captureError(mlir::MLIRContext &context,
                                        llvm::function_ref<void()> check);

/// What the verifier finds wrong with `op`, without the op's name.
std::optional<std::string> findError(mlir::Operation *op);

} // namespace mpk::graph

#endif
