#ifndef MPK_MODELS_BLOCKS_MLP_H
#define MPK_MODELS_BLOCKS_MLP_H

#include "models/blocks/Scope.h"

namespace mpk::models {

graph::Activation readActivation(const JsonValue &name);

/// `down(activation(gate(x)) * up(x))`, or `down(activation(up(x)))` if it has no gate.
struct Mlp {
  struct Names {
    std::string_view module = "mlp";
    /// One matrix in place of `gate` and `up`.
    std::string_view gateUp = {};
    /// Empty if it has none.
    std::string_view gate = "gate_proj";
    std::string_view up = "up_proj";
    std::string_view down = "down_proj";
  };

  int64_t width;
  graph::Activation activation;
  Names names = {};
  bool hasBias = false;

  mlir::Value build(const Scope &layer, mlir::Value input) const;
};

/// Of `intermediate_size`, and with biases if the family declares `mlp_bias`.
Mlp readMlp(const Config &config, std::string_view activationKey = "hidden_act");

} // namespace mpk::models

#endif
