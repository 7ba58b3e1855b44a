#ifndef MPK_MODELS_FAMILY_H
#define MPK_MODELS_FAMILY_H

#include "models/Decoder.h"

#include <span>

namespace mpk::models {

struct Family {
  std::string_view modelType;
  std::string_view architecture;
  /// A JSON object with what transformers assumes for the keys that a config leaves out.
  std::string_view defaults;
  /// A JSON object that gives for a key the one to read when the config lacks it.
  std::string_view aliases = "{}";
  /// What it adds to the Manifest, as JSON: its tensors' other names, and its leftovers.
  std::string_view manifest = "{}";
  /// Part of the names in `auto_map` of code that transformers has since taken in.
  std::string_view adoptedCode = {};
  Decoder (*describe)(const Config &config);
};

std::span<const Family> families();

} // namespace mpk::models

#endif
