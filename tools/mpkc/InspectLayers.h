#ifndef MPK_TOOLS_MPKC_INSPECTLAYERS_H
#define MPK_TOOLS_MPKC_INSPECTLAYERS_H

#include "runtime/program/Program.h"

namespace mpk::cli {

/// A program knows nothing of layers, so they are found again, for people alone.
struct Layers {
  struct Layer {
    std::string title;
    Range operators;
  };

  /// They cover the operators in order, with those before and after the model's own layers.
  std::vector<Layer> all;
  /// For each operator, a name that it shares with its like in the other layers.
  std::vector<std::string> roles;
};

/// By the numbers in the operators' names, else by what repeats, else as one.
Layers findLayers(const Program &program, const Plan &plan);

} // namespace mpk::cli

#endif
