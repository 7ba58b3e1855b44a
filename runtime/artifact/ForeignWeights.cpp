#include "runtime/artifact/ForeignWeights.h"

#include "runtime/artifact/StatedSettings.h"
#include "runtime/formats/OnnxDigest.h"
#include "runtime/formats/Scalar.h"
#include "runtime/formats/StoredValues.h"
#include "support/Error.h"
#include "support/Files.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

std::string firstPartOf(const std::string &name) { return name.substr(0, name.find('.')); }
std::string moduleOf(const std::string &name) { return name.substr(0, name.rfind('.')); }

bool hasAnyPart(const std::string &name, const std::vector<std::string> &parts) {
  return std::ranges::any_of(
      parts, [&](const std::string &part) { return name.find(part) != std::string::npos; });
}

std::vector<JsonValue> listOf(const JsonValue &entry, std::string_view key) {
  std::optional<JsonValue> list = entry.find(key);
  return list ? list->elements() : std::vector<JsonValue>();
}

OfferedTensors offeredIn(const WeightStore &weights) {
  OfferedTensors offered;
  for (const auto &[name, tensor] : weights.tensors())
    offered[name] = {tensor.file.string(), &tensor, [&tensor] { return tensor; }};
  return offered;
}

/// What a model's weights are called, by their common names.
struct Names {
  Names(const JsonValue &graph, const Manifest &manifest, const Provenance &provenance)
      : manifest(manifest) {
    for (const JsonValue &weight : listOf(graph, "weights")) {
      add(weight.at("name").string());
      if (weight.find("quantized"))
        for (const JsonValue &stored : listOf(weight, "weights"))
          quantisedModules.insert(common(moduleOf(stored.string())));
    }
    for (const auto &[name, digest] : provenance.onnxTensors)
      add(name);
    std::vector<JsonValue> nodes = listOf(graph, "nodes");
    for (const JsonValue &node : nodes)
      if (std::optional<JsonValue> name = node.find("table"))
        table = name->string();
    isTied = std::ranges::any_of(nodes, [&](const JsonValue &node) {
      return node.find("weight") && node.at("weight").string() == table;
    });
  }

  std::string common(const std::string &name) const { return commonName(manifest.aliases, name); }

  bool isOfTiedHead(const std::string &name) const {
    return !manifest.heads.empty() && firstPartOf(common(name)) == manifest.heads.front();
  }

  void add(const std::string &name) { roots.insert(firstPartOf(*all.insert(common(name)).first)); }

  /// transformers passes over what lies outside the model, such as a value head from training.
  bool couldChangeResult(const std::string &name, bool usesHead) const {
    std::string root = firstPartOf(name);
    if (!table.empty() && std::ranges::count(manifest.heads, root) != 0)
      return usesHead;
    return roots.contains(root) || hasAnyPart(name, manifest.adapters);
  }

  const Manifest &manifest;
  std::set<std::string> all;
  std::set<std::string> roots;
  std::set<std::string> quantisedModules;
  /// As the graph spells it.
  std::string table;
  bool isTied = false;
};

bool isCopyOfTable(const OfferedTensor &tensor, const Names &names, const OfferedTensors &offered,
                   const WeightStore *rest) {
  auto given = std::ranges::find_if(offered, [&](const auto &entry) {
    return names.common(entry.first) == names.common(names.table);
  });
  if (given != offered.end())
    return tensor.address == given->second.address ||
           haveEqualValues(tensor.values(), given->second.values());
  const StoredTensor *stored = rest ? rest->bind(names.table) : nullptr;
  return stored && haveEqualValues(tensor.values(), *stored);
}

/// Whether the text has a real of that magnitude. Integers are extents and indices.
bool hasLiteral(const std::string &text, Scalar value, ElementType type) {
  constexpr const char *kDigits = "0123456789";
  for (size_t at = text.find_first_of(kDigits); at != std::string::npos;) {
    char *end = nullptr;
    Scalar literal = Scalar::ofReal(std::strtod(&text[at], &end));
    std::string_view spelled(&text[at], end);
    if (spelled.find_first_of(".e") != std::string_view::npos &&
        convert(literal, ElementType::F64, type).real() == std::abs(value.real()))
      return true;
    at = text.find_first_of(kDigits, at + spelled.size());
  }
  return false;
}

} // namespace

bool isLikeCheckpoint(const JsonValue &graph, const Manifest &manifest) {
  std::set<std::string> ops;
  for (const JsonValue &node : listOf(graph, "nodes"))
    ops.insert(node.at("op").string());
  auto isOfLayer = [&](const JsonValue &weight) {
    return hasAnyPart("." + weight.at("name").string(), manifest.firstLayers);
  };
  return ops.contains("attention") && !ops.contains("formula") && !ops.contains("custom") &&
         std::ranges::any_of(listOf(graph, "weights"), isOfLayer);
}

ForeignWeights::ForeignWeights(std::string_view graph, Manifest manifest, Provenance provenance,
                               bool usesHead, int64_t context)
    : graph(JsonValue::parse(graph, "the model's graph")), manifest(std::move(manifest)),
      provenance(std::move(provenance)), usesHead(usesHead), context(context) {}

void ForeignWeights::refuseIn(const WeightStore &weights, GraphJudge judge) const {
  if (provenance.isUsersGraph)
    return;
  refuseOtherShapes(weights);
  if (weights.onnxModel())
    return refuseOtherOnnx(weights, judge);
  refuseAmong(offeredIn(weights), nullptr);
  if (provenance.isOnnx() || !isLikeCheckpoint(graph, manifest) || !isListed(weights.configFile()))
    return;
  JsonValue config = loadStatedSettings(weights.configFile());
  if (!config.isObject() || !config.find("model_type"))
    return;
  refuseOtherSettings(manifest, graph, config, context);
  if (judge)
    judge(graph, weights, context);
}

/// Binding refuses these too, but it comes later, and they are the plainest sign.
void ForeignWeights::refuseOtherShapes(const WeightStore &weights) const {
  for (const JsonValue &weight : listOf(graph, "weights")) {
    const std::string &name = weight.at("name").string();
    const StoredTensor *stored = name.ends_with(".weight") ? weights.bind(name) : nullptr;
    if (!stored || weight.find("weights") || weight.find("stack"))
      continue;
    Shape shape;
    for (const JsonValue &extent : listOf(weight, "shape"))
      shape.push_back(extent.integer());
    std::optional<ElementType> type = parseElementType(weight.at("dtype").string());
    if (type && shape != stored->shape)
      weights.require(name, *type, shape);
  }
}

void ForeignWeights::refuseOtherOnnx(const WeightStore &weights, GraphJudge judge) const {
  if (provenance.isOnnx()) {
    if (onnx::digestOf(*weights.onnxModel(), provenance.boundTensors()) == provenance.onnxGraph)
      return;
    refuseOtherConstants(offeredIn(weights));
  }
  // Another export of one model can have other nodes.
  if (!(judge && judge(graph, weights, context)) && provenance.isOnnx())
    throw BadInput("{}: its graph differs from the one that the model was compiled from; compile "
                   "this file",
                   weights.origin().string());
}

void ForeignWeights::refuseOtherConstants(const OfferedTensors &offered) const {
  for (const auto &[name, digest] : provenance.onnxTensors)
    if (auto found = offered.find(name);
        !digest.empty() && found != offered.end() && digestOf(found->second.values()) != digest)
      throw BadInput("{}: the tensor {} was compiled into the model with another value; compile "
                     "the ONNX file that has these weights",
                     found->second.place, quoteJson(name));
}

/// Without digests, the graph's own numbers are all that is left of a layer's scalar parameters.
void ForeignWeights::refuseOtherScalars(const OfferedTensors &offered) const {
  Names names(graph, manifest, provenance);
  auto layerOf = [](const std::string &name) { return name.substr(0, name.rfind('.') + 1); };
  std::set<std::string> layers;
  for (const std::string &name : names.all)
    layers.insert(layerOf(name));
  for (const auto &[given, tensor] : offered) {
    std::string name = names.common(given);
    if (names.all.contains(name) || !layers.contains(layerOf(name)) ||
        !(name.ends_with("bias") || name.ends_with("weight")))
      continue;
    StoredTensor stored = tensor.values();
    if (!stored.type || !isReal(*stored.type) || volumeOf(stored.shape) != 1 || isAllZeros(stored))
      continue;
    Scalar value = loadScalar(*stored.type, stored.bytes, 0);
    if (!hasLiteral(graph.raw().dump(), value, *stored.type))
      throw BadInput("{}: the tensor {} is {}, and the model was compiled with another value or "
                     "none; compile the ONNX file that has these weights",
                     tensor.place, quoteJson(given), toString(value, *stored.type));
  }
}

void ForeignWeights::refuseAmong(const OfferedTensors &offered, const WeightStore *rest) const {
  if (provenance.isUsersGraph)
    return;
  if (!provenance.isOnnx() && graph.find("inputs"))
    return refuseOtherScalars(offered);
  if (!provenance.isOnnx() && !isLikeCheckpoint(graph, manifest))
    return;
  refuseOtherConstants(offered);
  Names names(graph, manifest, provenance);
  for (const auto &[given, tensor] : offered) {
    std::string name = names.common(given);
    if (names.all.contains(name) || manifest.isLeftover(name) ||
        !names.couldChangeResult(name, usesHead))
      continue;
    // Binding judges the order of columns. Some GPTQ writers give every module a bias of zeros.
    if ((name.ends_with(".g_idx") && names.quantisedModules.contains(moduleOf(name))) ||
        (name.ends_with(".bias") && isAllZeros(tensor.values())))
      continue;
    bool mayBeTied = names.isTied && name.ends_with(".weight") &&
                     (names.isOfTiedHead(name) || names.isOfTiedHead(names.table));
    if (mayBeTied && isCopyOfTable(tensor, names, offered, rest))
      continue;
    throw BadInput(
        "{}: the model would ignore the tensor {}{}, so these are the weights of another "
        "model; compile that one",
        tensor.place, quoteJson(given),
        mayBeTied ? ", which differs from the table that its head is tied to" : "");
  }
}

} // namespace mpk
