#ifndef MPK_MODELS_CONFIG_H
#define MPK_MODELS_CONFIG_H

#include "support/Json.h"

namespace mpk::models {

/// A config.json over its family's defaults. As in transformers, null hides a default.
class Config {
public:
  /// Both texts are JSON objects: see Family.
  Config(JsonValue json, std::string_view defaults, std::string_view aliases = "{}");

  std::optional<JsonValue> find(std::string_view key) const;
  JsonValue at(std::string_view key) const;
  /// For a key that the family declares.
  JsonValue defaultOf(std::string_view key) const { return defaults.at(key); }
  /// Whether the family has a default for the key, even a null one, and so reads it.
  bool declares(std::string_view key) const;

  /// False when absent.
  bool flag(std::string_view key) const;
  /// An integer that a dimension of the graph can have.
  int64_t size(std::string_view key) const;
  int64_t size(std::string_view key, int64_t absent) const;
  int64_t layerCount() const;
  /// A list with an `entry` for each layer at least. Empty when absent.
  std::vector<JsonValue> perLayer(std::string_view key, std::string_view entry) const;
  float positive(std::string_view key) const;
  std::optional<float> positiveIfSet(std::string_view key) const;

  /// For a key that some versions of transformers read in place of `other`, and some ignore.
  void refuseUnlessSame(std::string_view key, std::string_view other) const;
  /// For a fault that lies in no single key.
  [[noreturn]] void refuse(std::string_view reason) const { json.refuse(reason); }

private:
  std::string_view spellingOf(std::string_view key) const;
  const JsonValue &sourceOf(std::string_view key) const;

  JsonValue json;
  JsonValue defaults;
  JsonValue aliases;
};

/// For a sound model that no family covers. The message shows the way round.
[[noreturn]] void refuseUnsupported(const JsonValue &value, std::string_view reason);

} // namespace mpk::models

#endif
