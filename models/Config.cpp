#include "models/Config.h"

#include "ir/graph/Graph.h"

#include <cmath>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace mpk::models {

Config::Config(JsonValue json, std::string_view defaults, std::string_view aliases)
    : json(std::move(json)),
      defaults(JsonValue::parse(defaults, this->json.place() + " (by default)")),
      aliases(JsonValue::parse(aliases, "aliases")) {}

std::optional<JsonValue> Config::find(std::string_view key) const {
  key = spellingOf(key);
  return sourceOf(key).find(key);
}

JsonValue Config::at(std::string_view key) const {
  key = spellingOf(key);
  return sourceOf(key).at(key);
}

bool Config::declares(std::string_view key) const { return defaults.raw().contains(key); }

bool Config::flag(std::string_view key) const {
  auto value = find(key);
  return value && value->boolean();
}

int64_t Config::size(std::string_view key) const { return at(key).integer(1, graph::kMaxExtent); }

int64_t Config::size(std::string_view key, int64_t absent) const {
  return find(key) ? size(key) : absent;
}

int64_t Config::layerCount() const {
  constexpr int64_t kMaxLayers = 1024;
  return at("num_hidden_layers").integer(1, kMaxLayers);
}

std::vector<JsonValue> Config::perLayer(std::string_view key, std::string_view entry) const {
  auto list = find(key);
  if (!list)
    return {};
  std::vector<JsonValue> entries = list->elements();
  if (std::ssize(entries) < layerCount())
    list->refuse(fmt::format("expected {} for each of {} layers, found {}", entry, layerCount(),
                             entries.size()));
  return entries;
}

float Config::positive(std::string_view key) const {
  JsonValue value = at(key);
  auto number = static_cast<float>(value.number());
  if (!std::isfinite(number) || number <= 0)
    value.refuse(fmt::format("expected a positive float32, found {}", value.excerpt()));
  return number;
}

std::optional<float> Config::positiveIfSet(std::string_view key) const {
  return find(key) ? std::optional(positive(key)) : std::nullopt;
}

void Config::refuseUnlessSame(std::string_view key, std::string_view other) const {
  if (auto value = find(key); value && value->raw() != at(other).raw())
    value->refuse(fmt::format("expected the same as {} ({}), found {}", other, at(other).excerpt(),
                              value->excerpt()));
}

std::string_view Config::spellingOf(std::string_view key) const {
  auto alias = aliases.find(key);
  return alias && !json.raw().contains(key) ? alias->string() : key;
}

const JsonValue &Config::sourceOf(std::string_view key) const {
  return json.raw().contains(key) || !defaults.find(key) ? json : defaults;
}

void refuseUnsupported(const JsonValue &value, std::string_view reason) {
  value.refuse(
      fmt::format("{}. Otherwise export the model to ONNX and give mpkc the .onnx file", reason));
}

} // namespace mpk::models
