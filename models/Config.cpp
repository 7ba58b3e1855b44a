#include "models/Config.h"

#include "ir/graph/Graph.h"

#include <nlohmann/json.hpp>

namespace mpk::models {

Config::Config(JsonValue json, std::string_view defaults)
    : json(std::move(json)),
      defaults(JsonValue::parse(defaults, this->json.place() + " (by default)")) {}

bool Config::flag(std::string_view key) const {
  auto value = find(key);
  return value && value->boolean();
}

int64_t Config::size(std::string_view key) const { return at(key).integer(1, graph::kMaxExtent); }

int64_t Config::size(std::string_view key, int64_t absent) const {
  return find(key) ? size(key) : absent;
}

int64_t Config::layerCount() const {
  constexpr int64_t kMaxLayers = 4096;
  return at("num_hidden_layers").integer(1, kMaxLayers);
}

const JsonValue &Config::sourceOf(std::string_view key) const {
  return json.raw().contains(key) || !defaults.find(key) ? json : defaults;
}

} // namespace mpk::models
