// A block is plain data that describes one branch of a layer, and a `build` that makes its ops from
// the weights in a scope. A family's file fills in the data from its config.

#ifndef MPK_MODELS_BLOCKS_SCOPE_H
#define MPK_MODELS_BLOCKS_SCOPE_H

#include "models/Checkpoint.h"

namespace mpk::models {

struct Norm {
  /// `OffsetRms` multiplies by 1 + weight.
  enum Kind { Rms, OffsetRms, Layer };

  Kind kind;
  float epsilon;
};

/// A module of the checkpoint, such as `model.layers.0.mlp`, with what all modules have in common.
struct Scope {
  graph::GraphBuilder &builder;
  Checkpoint &checkpoint;
  /// For refusals.
  const Config &config;
  Norm norms;
  /// Linear modules are stored as [inputs, outputs].
  bool isTransposed;
  std::string name;

  std::string nameOf(std::string_view member) const;
  Scope operator/(std::string_view member) const;

  /// Applies this module as a norm of each `width` columns.
  mlir::Value norm(mlir::Value input, int64_t width) const;
  /// Applies this module as a linear one, or only the outputs of one `part`.
  mlir::Value linear(mlir::Value input, int64_t outputs, bool hasBias,
                     std::optional<Projection> part = {}) const;
};

} // namespace mpk::models

#endif
