#ifndef MPK_MODELS_CHECKPOINT_H
#define MPK_MODELS_CHECKPOINT_H

#include "ir/graph/GraphBuilder.h"
#include "models/Config.h"
#include "runtime/formats/WeightStore.h"

#include <set>

namespace mpk::models {

/// Turns a checkpoint's tensors into `graph.weight` ops, and knows which were used.
class Checkpoint {
public:
  /// Without a `store`, every tensor exists and has the config's element type.
  Checkpoint(graph::GraphBuilder &builder, const Config &config, const WeightStore *store);

  mlir::Value weight(const std::string &name, llvm::ArrayRef<int64_t> shape);

  /// Two tensors that the config ties. As in transformers 5, either stands for both if the other
  /// is missing, and they stay apart if both are stored with different values.
  std::pair<mlir::Value, mlir::Value>
  tiedWeights(const std::string &first, const std::string &second, llvm::ArrayRef<int64_t> shape);

  /// A tensor that nothing uses is a sign of a feature that the graph lacks.
  void refuseUnusedTensors() const;

private:
  mlir::Type storedType(const std::string &name, llvm::ArrayRef<int64_t> shape) const;

  graph::GraphBuilder &builder;
  const WeightStore *store;
  mlir::Type configuredType;
  std::set<std::string> used;
};

} // namespace mpk::models

#endif
