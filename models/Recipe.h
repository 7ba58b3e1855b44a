// Reads a config's `quantization_config`, in the spelling of each method.

#ifndef MPK_MODELS_RECIPE_H
#define MPK_MODELS_RECIPE_H

#include "models/Config.h"
#include "models/ModulePattern.h"
#include "runtime/quant/StoredFormat.h"

namespace mpk::models {

struct Rule {
  Pattern matches;
  /// Without the matrix's size. Empty for a module that is left alone.
  std::optional<quant::StoredFormat> format;
};

/// What the methods' settings come to.
struct Recipe {
  /// The first that matches a module decides.
  std::vector<Rule> rules = {};
  /// For the other modules.
  quant::StoredFormat format = {};
  ElementType scaleType = ElementType::F16;
  /// The names that the scales may have, of which the first is usual.
  std::vector<std::string_view> scaleNames = {"scales"};
  /// The config leaves open whether fp8 has one scale or blocks.
  bool mayHaveBlocks = false;
};

/// Throws BadInput, naming the key, for a setting that is not supported.
Recipe readRecipe(const JsonValue &json, const Config &config);

} // namespace mpk::models

#endif
