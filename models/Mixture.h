#ifndef MPK_MODELS_MIXTURE_H
#define MPK_MODELS_MIXTURE_H

#include "models/Checkpoint.h"

namespace mpk::models {

/// A router and its experts, in place of a layer's MLP.
struct Mixture {
  /// The config's keys for the number of experts, and for the width inside each.
  std::string_view countKey;
  std::string_view widthKey;
  /// The weights of the chosen experts add up to 1.
  bool normalises = true;
  /// Layers that keep a plain MLP.
  std::set<int64_t> denseLayers = {};
  /// As files name the module, and each expert's matrices.
  std::string_view module = "mlp";
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
};

/// Applies the mixture of `layer`, such as `model.layers.0`, to its normed `input`.
mlir::Value buildMixture(graph::GraphBuilder &builder, Checkpoint &checkpoint, const Config &config,
                         const Mixture &mixture, const std::string &layer, mlir::Value input,
                         graph::Activation activation);

} // namespace mpk::models

#endif
