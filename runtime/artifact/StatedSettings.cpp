#include "runtime/artifact/StatedSettings.h"

#include "support/Files.h"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <set>

using nlohmann::json;

namespace mpk {
namespace {

/// A graph has reals as float32, and a config has many names for each GELU.
json comparable(const json &value) {
  if (!value.is_string())
    return value.is_number() ? json(value.get<float>()) : value;
  std::string name = value;
  return name == "swish" ? "silu" : name.substr(0, name.find('_'));
}

json valueAt(const json &object, const std::string &pointer) {
  json::json_pointer place(pointer);
  return object.contains(place) ? object[place] : json();
}

} // namespace

JsonValue loadStatedSettings(const std::filesystem::path &config) {
  MappedFile file(config);
  std::string text;
  bool isQuoted = false;
  for (std::string_view rest = file.bytes(); !rest.empty();) {
    size_t length = isQuoted && rest.size() > 1 && rest[0] == '\\' ? 2 : 1;
    std::string_view quote;
    isQuoted ^= rest[0] == '"';
    for (std::string_view word : {"Infinity", "-Infinity", "NaN"})
      if (!isQuoted && rest.starts_with(word)) {
        length = word.size();
        quote = "\"";
      }
    text.append(quote).append(rest.substr(0, length)).append(quote);
    rest.remove_prefix(length);
  }
  return JsonValue::parse(text, config.string());
}

void refuseOtherSettings(const Manifest &manifest, const JsonValue &graph, const JsonValue &config,
                         int64_t context) {
  const json &nodes = graph.at("nodes").raw();
  for (const Manifest::Setting &setting : manifest.settings) {
    auto foldsIt = [&](const json &node) { return !valueAt(node, setting.unless).is_null(); };
    if (!setting.unless.empty() && std::ranges::any_of(nodes, foldsIt))
      continue;
    // Windows that cover the context are alike.
    auto effective = [&](const json &value) {
      bool isWindow = setting.node == "/window" && value.is_number();
      return comparable(isWindow ? std::min(value, json(context)) : value);
    };
    std::set<json> compiled;
    json example;
    for (const json &node : nodes)
      if (json value = valueAt(node, setting.node); !value.is_null()) {
        compiled.insert(effective(value));
        example = example.is_null() ? value : example;
      }
    std::vector<std::string> stated = setting.config;
    std::erase_if(stated, [&](const auto &key) { return valueAt(config.raw(), key).is_null(); });
    auto agrees = [&](const std::string &key) {
      return compiled.contains(effective(valueAt(config.raw(), key)));
    };
    if (compiled.empty() || stated.empty() || std::ranges::any_of(stated, agrees))
      continue;
    std::string key = stated[0].substr(1);
    std::ranges::replace(key, '/', '.');
    config.refuse(fmt::format("{} is {}, and the model was compiled with {}, so these are the "
                              "weights of another model",
                              key, valueAt(config.raw(), stated[0]).dump(), example.dump()));
  }
}

} // namespace mpk
