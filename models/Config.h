#ifndef MPK_MODELS_CONFIG_H
#define MPK_MODELS_CONFIG_H

#include "runtime/support/Json.h"

namespace mpk::models {

/// A config.json over its family's defaults. As in transformers, null hides a default.
class Config {
public:
  Config(JsonValue json, std::string_view defaults);

  std::optional<JsonValue> find(std::string_view key) const { return sourceOf(key).find(key); }
  JsonValue at(std::string_view key) const { return sourceOf(key).at(key); }

  /// False when absent.
  bool flag(std::string_view key) const;
  /// An integer that a dimension of the graph can have.
  int64_t size(std::string_view key) const;
  int64_t size(std::string_view key, int64_t absent) const;
  int64_t layerCount() const;

  /// For a fault that lies in no single key.
  [[noreturn]] void refuse(std::string_view reason) const { json.refuse(reason); }

private:
  const JsonValue &sourceOf(std::string_view key) const;

  JsonValue json;
  JsonValue defaults;
};

} // namespace mpk::models

#endif
