#include "compiler/json/GraphDifference.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

using nlohmann::json;

namespace mpk {
namespace {

json listOf(const json &graph, const char *key) { return graph.value(key, json::array()); }

std::string shown(const json &settings, const std::string &key) {
  constexpr size_t kLongest = 120;
  if (!settings.contains(key))
    return "no " + key;
  std::string text = settings[key].dump(-1, ' ', /*ensure_ascii=*/true);
  return fmt::format("{} {}{}", key, text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string describe(const std::string &subject, const json &model, const json &other) {
  json both = model;
  both.update(other);
  std::string key;
  for (const auto &item : both.items())
    if (key.empty() && model.value(item.key(), json()) != other.value(item.key(), json()))
      key = item.key();
  return fmt::format("its {} has {}, and the model's has {}", subject, shown(other, key),
                     shown(model, key));
}

/// Numbers the values of both graphs, so that equal numbers mean equal computations.
class Numbering {
public:
  explicit Numbering(WeightsCount weights) : weights(weights) {}

  /// The number of each output.
  json add(const json &graph, bool isModel) {
    byName.clear();
    for (const char *list : {"inputs", "weights", "constants", "nodes"})
      for (const json &entry : listOf(graph, list))
        byName[{list == std::string_view("weights") && graph.contains("context_length"),
                entry.at("name")}] = numberOf(entry, list, isModel);
    const json &outputs = graph.at("outputs");
    if (outputs.is_object())
      return referenceTo(outputs.at("logits"), false);
    json numbers = json::object();
    for (const json &output : outputs)
      numbers[std::string(output.is_object() ? output.at("name") : output)] =
          referenceTo(output.is_object() ? output.at("tensor") : output, false);
    return numbers;
  }

  /// At the first node that the model lacks, if the model has one like it.
  std::string difference;

private:
  json referenceTo(const json &name, bool isWeight) const {
    if (name.is_string())
      return byName.at({isWeight, name});
    json numbers = json::array();
    for (const json &each : name)
      numbers.push_back(referenceTo(each, isWeight));
    return numbers;
  }

  size_t numberOf(const json &entry, std::string_view list, bool isModel) {
    static const std::set<std::string> kNodeKeys = {"input", "inputs", "tokens", "query",
                                                    "key",   "value",  "router"};
    static const std::set<std::string> kWeightKeys = {"weight", "weights", "bias",      "table",
                                                      "stack",  "gate_up", "positions", "down"};
    if (list == "weights" && weights == WeightsCount::ByPacking)
      return SIZE_MAX;
    json operands = {{"op", entry.value("op", list)}};
    json settings = json::object();
    for (const auto &item : entry.items())
      if (kNodeKeys.contains(item.key()) || kWeightKeys.contains(item.key()))
        operands[item.key()] = referenceTo(item.value(), kWeightKeys.contains(item.key()));
      else if (item.key() != "name" && item.key() != "op")
        settings[item.key()] = item.value();
    if (entry.value("op", "") == "add" || entry.value("op", "") == "mul")
      std::sort(operands["inputs"].begin(), operands["inputs"].end());
    if (list == "inputs" || (list == "weights" && operands.size() == 1))
      operands["name"] = entry.at("name");

    auto [number, isNew] =
        numbers.emplace(json::array({operands, settings}).dump(), numbers.size());
    if (isModel) {
      modelSettings.emplace(operands.dump(), settings);
    } else if (isNew && difference.empty()) {
      std::string subject = fmt::format("{} {}", list == "nodes" ? "node" : "tensor",
                                        quoteJson(entry.at("name").get<std::string>()));
      auto like = modelSettings.find(operands.dump());
      difference = like == modelSettings.end()
                       ? fmt::format("the model has nothing like its {}", subject)
                       : describe(subject, like->second, settings);
    }
    return number->second;
  }

  WeightsCount weights;
  /// A decoder's weights have names apart from its nodes'.
  std::map<std::pair<bool, std::string>, size_t> byName;
  std::map<std::string, size_t> numbers;
  /// By the op and its operands.
  std::map<std::string, json> modelSettings;
};

/// The rest of a format shows in the tensors, and a config does not always tell it.
std::map<std::string, json> packingsOf(const json &graph) {
  std::map<std::string, json> packings;
  for (const json &weight : listOf(graph, "weights"))
    if (weight.contains("quantized"))
      for (const char *key : {"scheme", "code"})
        packings[weight.at("name")][key] = weight["quantized"].at(key);
  return packings;
}

} // namespace

std::optional<std::string> findDifference(const JsonValue &model, const JsonValue &other,
                                          WeightsCount weights) {
  Numbering numbering(weights);
  if (json outputs = numbering.add(model.raw(), true); outputs != numbering.add(other.raw(), false))
    return numbering.difference.empty() ? "it has other outputs" : numbering.difference;
  std::map<std::string, json> packings = packingsOf(model.raw());
  for (const auto &[name, packing] : packingsOf(other.raw()))
    if (auto found = packings.find(name); found != packings.end() && found->second != packing)
      return describe("quantised matrix " + quoteJson(name), found->second, packing);
  return std::nullopt;
}

} // namespace mpk
