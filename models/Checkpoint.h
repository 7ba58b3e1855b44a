#ifndef MPK_MODELS_CHECKPOINT_H
#define MPK_MODELS_CHECKPOINT_H

#include "ir/graph/GraphBuilder.h"
#include "models/Quantization.h"

#include <set>

namespace mpk::models {

/// A module of transformers that multiplies by a matrix.
struct LinearModule {
  std::string name;
  int64_t outputs;
  int64_t inputs;
  /// Unless it is quantised, the file holds it as [inputs, outputs].
  bool isTransposed = false;
};

/// One of the projections that a module computes together.
struct Projection {
  std::string_view name;
  graph::RowSelection rows;
};

/// Turns a checkpoint's tensors into the ops of weights, and knows which were used.
class Checkpoint {
public:
  /// Without a `store`, every tensor exists and has the config's element type.
  Checkpoint(graph::GraphBuilder &builder, const Config &config, const WeightStore *store);

  /// False without a store, so that a config alone gets the usual names.
  bool stores(const std::string &name) const { return store && store->find(name); }

  mlir::Value weight(const std::string &name, llvm::ArrayRef<int64_t> shape);
  /// As [outputs, inputs], however it is stored or quantised.
  mlir::Value matrix(const LinearModule &module, std::optional<Projection> part = {});
  mlir::Value bias(const LinearModule &module, std::optional<Projection> part = {});

  /// An embedding table and the head that the config ties to it. As in transformers 5, either
  /// stands for both if the other is missing, and they stay apart if both are stored and differ.
  std::pair<mlir::Value, mlir::Value> tiedWeights(const std::string &table,
                                                  const LinearModule &head);

  /// A tensor that nothing uses is a sign of a feature that the graph lacks.
  void refuseUnusedTensors() const;

private:
  mlir::Value weight(const std::string &name, mlir::Type element, llvm::ArrayRef<int64_t> shape);
  mlir::Type storedType(const std::string &name, llvm::ArrayRef<int64_t> shape) const;

  graph::GraphBuilder &builder;
  const WeightStore *store;
  Quantization quantization;
  mlir::Type configuredType;
  std::map<std::string, mlir::Value> weights;
  std::set<std::string> unneeded;
};

} // namespace mpk::models

#endif
