#ifndef MPK_MODELS_ROTARY_H
#define MPK_MODELS_ROTARY_H

#include "ir/graph/GraphBuilder.h"
#include "models/Config.h"

namespace mpk::models {

/// Where a family keeps the settings of rotary. The keys are those of transformers 4.
struct RotarySpelling {
  std::string_view theta = "rope_theta";
  /// The share of a head that turns. Empty for a family that turns all of it.
  std::string_view share = {};
  /// The member of `rope_parameters`, for a family that has one for each type of layer.
  std::string_view layerType = {};
  bool takesRopeScaling = true;
  /// Otherwise transformers 5 uses the default of `theta` in its place, and version 4 its value.
  bool takesTheta = true;
  /// `su` and `yarn` stand for `longrope`.
  bool hasOldLongRopeNames = false;
};

/// Reads the spellings of transformers 4 and 5, with the precedence that version 5 gives them.
graph::Frequencies readFrequencies(const Config &config, const RotarySpelling &spelling,
                                   int64_t headSize);

} // namespace mpk::models

#endif
