#include "runtime/artifact/ForeignWeights.h"

#include "runtime/artifact/StatedSettings.h"
#include "runtime/formats/Leftovers.h"
#include "runtime/formats/OnnxDigest.h"
#include "runtime/formats/Scalar.h"
#include "runtime/formats/StoredValues.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

constexpr std::string_view kHead = "lm_head";

std::string firstPartOf(const std::string &name) { return name.substr(0, name.find('.')); }
std::string moduleOf(const std::string &name) { return name.substr(0, name.rfind('.')); }

/// One for the names that a tensor has in files and in transformers' memory.
std::string commonName(std::string name) {
  constexpr std::pair<std::string_view, std::string_view> kRenamed[] = {
      {"transformer.", ""}, {"embed_out.", "lm_head."}, {".block_sparse_moe.", ".mlp."}};
  for (auto [stored, common] : kRenamed)
    if (size_t at = name.find(stored); at == 0 || (at != std::string::npos && stored[0] == '.'))
      name.replace(at, stored.size(), common);
  return name;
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
  Names(const JsonValue &graph, const Provenance &provenance) {
    for (const JsonValue &weight : listOf(graph, "weights")) {
      add(weight.at("name").string());
      if (weight.find("quantized"))
        for (const JsonValue &stored : listOf(weight, "weights"))
          quantisedModules.insert(commonName(moduleOf(stored.string())));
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

  void add(const std::string &name) {
    roots.insert(firstPartOf(*all.insert(commonName(name)).first));
  }

  /// transformers passes over what lies outside the model, such as a value head from training.
  bool couldChangeResult(const std::string &name, bool usesHead) const {
    constexpr std::string_view kHeads[] = {kHead, "score", "classifier", "qa_outputs"};
    std::string root = firstPartOf(name);
    if (!table.empty() && std::ranges::count(kHeads, root) != 0)
      return usesHead;
    return roots.contains(root) || name.find(".lora_") != std::string::npos;
  }

  std::set<std::string> all;
  std::set<std::string> roots;
  std::set<std::string> quantisedModules;
  /// As the graph spells it.
  std::string table;
  bool isTied = false;
};

bool isCopyOfTable(const OfferedTensor &tensor, const std::string &table,
                   const OfferedTensors &offered, const WeightStore *rest) {
  auto given = std::ranges::find_if(
      offered, [&](const auto &entry) { return commonName(entry.first) == commonName(table); });
  if (given != offered.end())
    return tensor.address == given->second.address ||
           haveEqualValues(tensor.values(), given->second.values());
  const StoredTensor *stored = rest ? rest->bind(table) : nullptr;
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

bool isLikeCheckpoint(const JsonValue &graph) {
  std::set<std::string> ops;
  for (const JsonValue &node : listOf(graph, "nodes"))
    ops.insert(node.at("op").string());
  auto isOfLayer = [](const JsonValue &weight) {
    std::string name = "." + weight.at("name").string();
    return name.find(".layers.0.") != std::string::npos || name.find(".h.0.") != std::string::npos;
  };
  return ops.contains("attention") && !ops.contains("formula") && !ops.contains("custom") &&
         std::ranges::any_of(listOf(graph, "weights"), isOfLayer);
}

ForeignWeights::ForeignWeights(std::string_view graph, Provenance provenance, bool usesHead,
                               int64_t context)
    : graph(JsonValue::parse(graph, "the model's graph")), provenance(std::move(provenance)),
      usesHead(usesHead), context(context) {}

void ForeignWeights::refuseIn(const WeightStore &weights, GraphJudge judge) const {
  if (provenance.isUsersGraph)
    return;
  refuseOtherShapes(weights);
  if (weights.onnxModel())
    return refuseOtherOnnx(weights, judge);
  refuseAmong(offeredIn(weights), nullptr);
  if (provenance.isOnnx() || !isLikeCheckpoint(graph) || !isListed(weights.configFile()))
    return;
  JsonValue config = loadStatedSettings(weights.configFile());
  if (!config.isObject() || !config.find("model_type"))
    return;
  refuseOtherSettings(graph, config, context);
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
  Names names(graph, provenance);
  auto layerOf = [](const std::string &name) { return name.substr(0, name.rfind('.') + 1); };
  std::set<std::string> layers;
  for (const std::string &name : names.all)
    layers.insert(layerOf(name));
  for (const auto &[given, tensor] : offered) {
    std::string name = commonName(given);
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
  if (!provenance.isOnnx() && !isLikeCheckpoint(graph))
    return;
  refuseOtherConstants(offered);
  Names names(graph, provenance);
  for (const auto &[given, tensor] : offered) {
    std::string name = commonName(given);
    if (names.all.contains(name) || isLeftover(name) || !names.couldChangeResult(name, usesHead))
      continue;
    // Binding judges the order of columns. Some GPTQ writers give every module a bias of zeros.
    if ((name.ends_with(".g_idx") && names.quantisedModules.contains(moduleOf(name))) ||
        (name.ends_with(".bias") && isAllZeros(tensor.values())))
      continue;
    bool mayBeTied = names.isTied && name.ends_with(".weight") &&
                     (firstPartOf(name) == kHead || firstPartOf(names.table) == kHead);
    if (mayBeTied && isCopyOfTable(tensor, names.table, offered, rest))
      continue;
    throw BadInput(
        "{}: the model would ignore the tensor {}{}, so these are the weights of another "
        "model; compile that one",
        tensor.place, quoteJson(given),
        mayBeTied ? ", which differs from the table that its head is tied to" : "");
  }
}

} // namespace mpk
