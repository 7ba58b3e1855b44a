#include "runtime/formats/Manifest.h"

#include "support/Json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

constexpr std::pair<const char *, std::vector<std::string> Manifest::*> kLists[] = {
    {"leftovers", &Manifest::leftovers},
    {"heads", &Manifest::heads},
    {"adapters", &Manifest::adapters},
    {"first_layers", &Manifest::firstLayers}};

std::string readPointer(const JsonValue &text) {
  try {
    return nlohmann::json::json_pointer(text.string()).to_string();
  } catch (const nlohmann::json::exception &) {
    text.refuse("expected a JSON pointer, found " + text.excerpt());
  }
}

Manifest::Setting readSetting(const JsonValue &json) {
  json.refuseOtherKeys({"node", "config", "unless"});
  auto unless = json.find("unless");
  Manifest::Setting setting{readPointer(json.at("node")), {}, unless ? readPointer(*unless) : ""};
  for (const JsonValue &key : json.at("config").elements())
    setting.config.push_back(readPointer(key));
  if (std::ranges::count(setting.config, "") != 0)
    json.at("config").refuse("expected pointers to members, found an empty one");
  return setting;
}

} // namespace

std::string commonName(const Aliases &aliases, std::string name) {
  for (const auto &[part, common] : aliases)
    if (size_t at = name.find(part); at == 0 || (at != std::string::npos && part.starts_with('.')))
      name.replace(at, part.size(), common);
  return name;
}

void Manifest::add(const JsonValue &json) {
  json.refuseOtherKeys(
      {"aliases", "fusions", "leftovers", "heads", "adapters", "first_layers", "settings"});
  if (auto members = json.find("aliases"))
    for (const auto &[part, common] : members->members())
      aliases[part] = common.string();
  if (auto members = json.find("fusions"))
    for (const auto &[whole, parts] : members->members())
      for (const JsonValue &part : parts.elements())
        fusions[whole].push_back(part.string());
  for (auto [key, list] : kLists)
    if (auto entries = json.find(key))
      for (const JsonValue &entry : entries->elements())
        (this->*list).push_back(entry.string());
  if (auto entries = json.find("settings"))
    for (const JsonValue &entry : entries->elements())
      settings.push_back(readSetting(entry));
}

std::string Manifest::toJson() const {
  nlohmann::json json = {{"aliases", aliases}, {"fusions", fusions}};
  for (auto [key, list] : kLists)
    json[key] = this->*list;
  for (const Setting &setting : settings)
    json["settings"].push_back(
        {{"node", setting.node}, {"config", setting.config}, {"unless", setting.unless}});
  return json.dump();
}

bool Manifest::isLeftover(std::string_view name) const {
  std::string dotted = "." + std::string(name);
  if (size_t last = dotted.rfind('.') + 1; dotted[last] == '_')
    dotted.erase(last, 1);
  return std::ranges::any_of(leftovers,
                             [&](const std::string &end) { return dotted.ends_with(end); });
}

} // namespace mpk
