#ifndef MPK_IR_GRAPH_GRAPHBUILDER_H
#define MPK_IR_GRAPH_GRAPHBUILDER_H

#include "ir/graph/Graph.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk::graph {

/// The members of a FrequenciesAttr. Empty lists are absent.
struct Frequencies {
  std::optional<double> theta = {};
  std::optional<double> factor = {};
  std::optional<double> lowTurns = {};
  std::optional<double> highTurns = {};
  std::optional<int64_t> originalContext = {};
  std::vector<float> radians = {};
  std::vector<float> longRadians = {};
  std::optional<int64_t> dimensions = {};
  std::optional<float> amplitude = {};
};

struct AttentionOptions {
  /// By default 1 / sqrt(head size).
  std::optional<float> scale = {};
  std::optional<int64_t> window = {};
  std::optional<float> softCap = {};
  bool hasNarrowCache = false;
};

/// `count` rows of a matrix, from `first` on. They come in runs, which start `every` rows apart.
struct RowSelection {
  int64_t count;
  int64_t first = 0;
  int64_t run = count;
  int64_t every = run;
};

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
  /// Rows of a stored matrix or of its transpose, or elements of a stored vector.
  mlir::Value select(llvm::StringRef name, mlir::Value weight, RowSelection rows,
                     bool isTransposed = false);
  mlir::Value dequantize(llvm::StringRef name, mlir::ValueRange tensors, llvm::StringRef format,
                         RowSelection rows, int64_t depth);
  /// A piece may have three dimensions, of which the first two count rows.
  mlir::Value stack(llvm::StringRef name, mlir::ValueRange pieces);

  /// Emits an error and gives null if they are wrong.
  FrequenciesAttr frequencies(const Frequencies &members);

  mlir::Value embedding(mlir::Value tokens, mlir::Value table, std::optional<float> scale = {},
                        mlir::Value positions = {});
  mlir::Value rmsNorm(mlir::Value input, mlir::Value weight, float epsilon,
                      bool hasUnitOffset = false);
  mlir::Value layerNorm(mlir::Value input, mlir::Value weight, mlir::Value bias, float epsilon);
  mlir::Value activation(mlir::Value input, Activation function, std::optional<float> cap = {},
                         std::optional<float> factor = {});
  mlir::Value linear(mlir::Value input, mlir::Value weight, mlir::Value bias = {});
  mlir::Value experts(mlir::Value input, mlir::Value router, mlir::Value gateUp, mlir::Value down,
                      int64_t topK, bool normalises, Activation function);
  mlir::Value rotary(mlir::Value input, int64_t headSize, FrequenciesAttr frequencies);
  mlir::Value attention(mlir::Value query, mlir::Value key, mlir::Value value, int64_t headSize,
                        AttentionOptions options = {});
  mlir::Value add(mlir::Value left, mlir::Value right);
  mlir::Value mul(mlir::Value left, mlir::Value right);
  mlir::Value custom(FunctionAttr function, mlir::ValueRange inputs, mlir::ValueRange weights,
                     int64_t width);
  OutputOp output(mlir::Value logits);

private:
  mlir::FloatAttr single(std::optional<float> value);
  mlir::IntegerAttr integer(std::optional<int64_t> value);
};

/// Runs `check`, and returns the first error that it emits in place of printing it.
std::optional<std::string> captureError(mlir::MLIRContext &context,
                                        llvm::function_ref<void()> check);

/// What the verifier finds wrong with `op`, without the op's name.
std::optional<std::string> findError(mlir::Operation *op);

} // namespace mpk::graph

#endif
