#ifndef MPK_MODELS_BLOCKS_EXPERTS_H
#define MPK_MODELS_BLOCKS_EXPERTS_H

#include "models/blocks/Mlp.h"

namespace mpk::models {

/// A router, and the gated MLPs of which it chooses `topK` for each row.
struct Experts {
  /// As files name the module, and each expert's matrices.
  struct Names {
    std::string_view module = "mlp";
    std::string_view gate = "gate_proj";
    std::string_view up = "up_proj";
    std::string_view down = "down_proj";
  };

  int64_t count;
  int64_t topK;
  /// Inside each expert.
  int64_t width;
  graph::Activation activation;
  Names names = {};
  /// The weights of the chosen experts add up to 1.
  bool normalises = true;

  mlir::Value build(const Scope &layer, mlir::Value input) const;
};

/// The keys are those of the number of experts, and of the width inside each.
Experts readExperts(const Config &config, std::string_view countKey, std::string_view widthKey);

} // namespace mpk::models

#endif
