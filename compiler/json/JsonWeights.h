#ifndef MPK_COMPILER_JSON_JSONWEIGHTS_H
#define MPK_COMPILER_JSON_JSONWEIGHTS_H

#include "compiler/json/JsonNames.h"
#include "runtime/formats/WeightStore.h"

namespace mpk {

/// A decoder's weights. Each way to look one up refuses, at its name, what that use cannot take.
class JsonWeights {
public:
  explicit JsonWeights(graph::GraphBuilder &builder) : builder(builder) {}

  /// With a `store`, a stored weight must be in it as declared.
  void declare(const JsonValue &declaration, const WeightStore *store);

  /// The optional `weights` of a formula or a custom task, which read single elements.
  llvm::SmallVector<mlir::Value> listedBy(const JsonValue &entry) const;
  /// For a tuned op that reads single elements.
  mlir::Value real(const JsonValue &name) const;
  mlir::Value ofLinear(const JsonValue &name) const;
  mlir::Value ofExperts(const JsonValue &name) const;

private:
  mlir::Value read(const JsonValue &declaration, const WeightStore *store);
  mlir::Value readDerived(const JsonValue &declaration, mlir::RankedTensorType type);
  mlir::Value readStack(const JsonValue &declaration, mlir::RankedTensorType type);
  mlir::Value readQuantized(const JsonValue &declaration, mlir::RankedTensorType type);
  mlir::Value plain(const JsonValue &name) const;

  graph::GraphBuilder &builder;
  JsonNames<mlir::Value> names{"weight", "declare it in \"weights\""};
};

} // namespace mpk

#endif
