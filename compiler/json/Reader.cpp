#include "compiler/json/JsonGraph.h"

#include "compiler/json/JsonFormula.h"
#include "compiler/json/JsonFunction.h"
#include "compiler/json/JsonWeights.h"

#include <fmt/format.h>

using mlir::Value;

namespace mpk {
namespace {

constexpr size_t kMaxNodes = 1 << 15;
constexpr size_t kMaxWeights = 1 << 20;
/// In all attention nodes together. Each can be a task.
constexpr int64_t kMaxKvHeads = 1 << 20;

int64_t readExtent(const JsonValue &json) { return json.integer(1, graph::kMaxExtent); }

std::optional<int64_t> readExtent(const std::optional<JsonValue> &json) {
  return json ? std::optional(readExtent(*json)) : std::nullopt;
}

std::optional<float> readSingle(const std::optional<JsonValue> &json) {
  return json ? std::optional(static_cast<float>(json->number())) : std::nullopt;
}

bool readFlag(const std::optional<JsonValue> &json) { return json && json->boolean(); }

std::vector<JsonValue> readList(const JsonValue &list, size_t most) {
  std::vector<JsonValue> entries = list.elements();
  if (entries.size() > most)
    list.refuse(fmt::format("expected at most {} entries, found {}", most, entries.size()));
  return entries;
}

class Reader {
public:
  explicit Reader(mlir::MLIRContext &context) : builder(context) {}

  mlir::OwningOpRef<mlir::ModuleOp> read(const JsonValue &json, const WeightStore *store) {
    version = readVersion(json);
    json.refuseOtherKeys({"$schema", "comment", "format", "version", "context_length", "weights",
                          "functions", "nodes", "outputs"});
    auto module = builder.startModel(readExtent(json.at("context_length")));
    for (const JsonValue &declaration : readList(json.at("weights"), kMaxWeights))
      weights.declare(declaration, version, store);
    if (auto definitions = json.find("functions"))
      for (const JsonValue &definition : readList(*definitions, kMaxNodes)) {
        checkKeys(definition, {"name", "comment", "language", "source", "inputs", "weights",
                               "granule", "shared_bytes"});
        functions.define(definition, readJsonFunction(builder, definition));
      }
    for (const JsonValue &node : readList(json.at("nodes"), kMaxNodes))
      nodes.define(node, readNode(node));
    JsonValue outputs = json.at("outputs");
    outputs.refuseOtherKeys({"logits"});
    builder.output(rows(outputs.at("logits")));
    if (auto error = graph::findError(*module))
      json.refuse(*error);
    return module;
  }

private:
  struct NodeKind {
    std::string_view op;
    std::vector<std::string_view> keys;
    Value (Reader::*read)(const JsonValue &);
  };

  Value readNode(const JsonValue &node) {
    static const NodeKind kKinds[] = {
        {"tokens", {}, &Reader::readTokens},
        {"embedding", {"tokens", "table", "scale", "positions"}, &Reader::readEmbedding},
        {"rms_norm", {"input", "weight", "epsilon", "unit_offset"}, &Reader::readRmsNorm},
        {"layer_norm", {"input", "weight", "bias", "epsilon"}, &Reader::readLayerNorm},
        {"experts",
         {"input", "router", "gate_up", "down", "top_k", "normalize", "function"},
         &Reader::readExperts},
        {"linear", {"input", "weight", "bias"}, &Reader::readLinear},
        {"activation", {"input", "function", "cap"}, &Reader::readActivation},
        {"rotary", {"input", "head_size", "frequencies"}, &Reader::readRotary},
        {"attention",
         {"query", "key", "value", "head_size", "scale", "window", "soft_cap"},
         &Reader::readAttention},
        {"add", {"inputs"}, &Reader::readBinary<&graph::GraphBuilder::add>},
        {"mul", {"inputs"}, &Reader::readBinary<&graph::GraphBuilder::mul>},
        {"custom", {"function", "inputs", "weights", "width"}, &Reader::readCustom},
        {"positions", {}, &Reader::readPositions},
        {"formula", {"inputs", "weights", "width", "formula"}, &Reader::readFormula},
    };
    JsonValue op = node.at("op");
    const auto *kind = std::ranges::find(kKinds, op.string(), &NodeKind::op);
    if (kind == std::end(kKinds)) {
      auto known = llvm::map_to_vector(kKinds, [](const NodeKind &other) { return other.op; });
      op.refuse(fmt::format("unknown op {}; the ops are {}", op.excerpt(), fmt::join(known, ", ")));
    }
    std::vector<std::string_view> keys = {"name", "op", "comment"};
    llvm::append_range(keys, kind->keys);
    checkKeys(node, keys);
    if (isOfVersion2(op.string()))
      requireVersion2(node, version);
    builder.setName(node.at("name").string());
    return (this->*kind->read)(node);
  }

  Value rows(const JsonValue &name) const {
    Value value = nodes[name];
    if (value.getDefiningOp<graph::TokensOp>())
      name.refuse(fmt::format("expected a node with rows of numbers, found the tokens {}; pass "
                              "them through an embedding",
                              name.excerpt()));
    return value;
  }

  Value readTokens(const JsonValue &) { return builder.tokens(); }

  Value readEmbedding(const JsonValue &node) {
    JsonValue name = node.at("tokens");
    if (!nodes[name].getDefiningOp<graph::TokensOp>())
      name.refuse(fmt::format("expected a node whose op is tokens, found {}", name.excerpt()));
    auto positions = findNewer(node, "positions");
    return builder.embedding(nodes[name], weights.real(node.at("table")),
                             readSingle(findNewer(node, "scale")),
                             positions ? weights.real(*positions) : nullptr);
  }

  Value readRmsNorm(const JsonValue &node) {
    return builder.rmsNorm(rows(node.at("input")), weights.real(node.at("weight")),
                           node.at("epsilon").number(), readFlag(findNewer(node, "unit_offset")));
  }

  Value readLayerNorm(const JsonValue &node) {
    return builder.layerNorm(rows(node.at("input")), weights.real(node.at("weight")),
                             weights.real(node.at("bias")), node.at("epsilon").number());
  }

  Value readExperts(const JsonValue &node) {
    JsonValue name = node.at("function");
    graph::Activation function = readFunction(name);
    if (function == graph::Activation::SoftCap)
      name.refuse("expected silu, relu, gelu or gelu_tanh, found \"soft_cap\"");
    return builder.experts(rows(node.at("input")), rows(node.at("router")),
                           weights.ofExperts(node.at("gate_up")),
                           weights.ofExperts(node.at("down")), readExtent(node.at("top_k")),
                           readFlag(node.find("normalize")), function);
  }

  Value readLinear(const JsonValue &node) {
    auto bias = node.find("bias");
    return builder.linear(rows(node.at("input")), weights.ofLinear(node.at("weight")),
                          bias ? weights.real(*bias) : nullptr);
  }

  graph::Activation readFunction(const JsonValue &name) const {
    auto function = graph::symbolizeActivation(name.string());
    if (!function)
      name.refuse(fmt::format("expected silu, relu, gelu, gelu_tanh or soft_cap, found {}",
                              name.excerpt()));
    if (isOfVersion2(name.string()))
      requireVersion2(name, version);
    return *function;
  }

  Value readActivation(const JsonValue &node) {
    return builder.activation(rows(node.at("input")), readFunction(node.at("function")),
                              readSingle(node.find("cap")));
  }

  std::vector<float> readSpeeds(const JsonValue &json, std::string_view key) const {
    std::vector<float> speeds;
    if (auto list = findNewer(json, key)) {
      for (const JsonValue &speed : list->elements())
        speeds.push_back(static_cast<float>(speed.number()));
      // The builder takes an empty list for an absent one.
      if (speeds.empty())
        list->refuse("expected a number for each pair, found none");
    }
    return speeds;
  }

  graph::FrequenciesAttr readFrequencies(const JsonValue &json) {
    checkKeys(json, {"theta", "factor", "low_turns", "high_turns", "original_context", "radians",
                     "long_radians", "dimensions", "amplitude"});
    auto number = [](const std::optional<JsonValue> &value) {
      return value ? std::optional(value->number()) : std::nullopt;
    };
    graph::Frequencies members{
        .theta = number(json.find("radians") ? json.find("theta") : json.at("theta")),
        .factor = number(json.find("factor")),
        .lowTurns = number(json.find("low_turns")),
        .highTurns = number(json.find("high_turns")),
        .originalContext = readExtent(json.find("original_context")),
        .radians = readSpeeds(json, "radians"),
        .longRadians = readSpeeds(json, "long_radians"),
        .dimensions = readExtent(findNewer(json, "dimensions")),
        .amplitude = readSingle(findNewer(json, "amplitude"))};
    graph::FrequenciesAttr frequencies;
    auto error = graph::captureError(*builder.getContext(),
                                     [&] { frequencies = builder.frequencies(members); });
    if (error)
      json.refuse(*error);
    return frequencies;
  }

  Value readRotary(const JsonValue &node) {
    return builder.rotary(rows(node.at("input")), readExtent(node.at("head_size")),
                          readFrequencies(node.at("frequencies")));
  }

  Value readAttention(const JsonValue &node) {
    kvHeads += graph::widthOf(rows(node.at("key"))) / readExtent(node.at("head_size"));
    if (kvHeads > kMaxKvHeads)
      node.refuse(fmt::format("expected at most {} key heads in all layers, found {}", kMaxKvHeads,
                              kvHeads));
    return builder.attention(rows(node.at("query")), rows(node.at("key")), rows(node.at("value")),
                             readExtent(node.at("head_size")),
                             {readSingle(node.find("scale")), readExtent(findNewer(node, "window")),
                              readSingle(findNewer(node, "soft_cap"))});
  }

  template <Value (graph::GraphBuilder::*Build)(Value, Value)>
  Value readBinary(const JsonValue &node) {
    JsonValue inputs = node.at("inputs");
    std::vector<JsonValue> names = inputs.elements();
    if (names.size() != 2)
      inputs.refuse(fmt::format("expected 2 names, found {}", names.size()));
    Value left = rows(names[0]);
    Value right = rows(names[1]);
    if (left.getType() != right.getType())
      inputs.refuse(fmt::format("expected equal widths, found {} and {}", graph::widthOf(left),
                                graph::widthOf(right)));
    return (builder.*Build)(left, right);
  }

  Value readCustom(const JsonValue &node) {
    graph::FunctionAttr function = functions[node.at("function")];
    auto inputs = llvm::map_to_vector(node.at("inputs").elements(),
                                      [&](const JsonValue &name) { return rows(name); });
    if (inputs.empty())
      node.at("inputs").refuse("expected at least one name, found none");
    llvm::SmallVector<Value> used = weights.listedBy(node);
    auto width = node.find("width");
    return builder.custom(function, inputs, used,
                          width ? readExtent(*width) : graph::widthOf(inputs.front()));
  }

  /// For a key that version 1 lacks.
  std::optional<JsonValue> findNewer(const JsonValue &entry, std::string_view key) const {
    std::optional<JsonValue> value = entry.find(key);
    if (value)
      requireVersion2(*value, version);
    return value;
  }

  Value readPositions(const JsonValue &) { return builder.positions(); }

  Value readFormula(const JsonValue &node) {
    llvm::SmallVector<Value> operands;
    if (auto names = node.find("inputs"))
      for (const JsonValue &name : names->elements())
        operands.push_back(rows(name));
    operands.append(weights.listedBy(node));
    Shape shape = {mlir::ShapedType::kDynamic, readExtent(node.at("width"))};
    return readJsonFormula(builder, node, operands,
                           mlir::RankedTensorType::get(shape, builder.getF32Type()));
  }

  graph::GraphBuilder builder;
  int64_t version = 0;
  int64_t kvHeads = 0;
  JsonWeights weights{builder};
  JsonNames<graph::FunctionAttr> functions{"function", "define it in \"functions\""};
  JsonNames<Value> nodes{"node", "a node must be listed before those that use it"};
};

} // namespace

bool isJsonGraph(const JsonValue &json) {
  auto format = json.isObject() ? json.find("format") : std::nullopt;
  return format && format->isString() && format->string() == kJsonGraphFormat;
}

mlir::OwningOpRef<mlir::ModuleOp> readJsonGraph(mlir::MLIRContext &context, const JsonValue &json,
                                                const WeightStore *weights) {
  return Reader(context).read(json, weights);
}

} // namespace mpk
