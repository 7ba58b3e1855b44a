#include "compiler/json/JsonGraph.h"

#include "compiler/json/JsonFormula.h"
#include "compiler/json/JsonFunction.h"
#include "compiler/json/JsonMatrix.h"
#include "passes/graph/Formulas.h"

#include <fmt/format.h>
#include <map>

using mlir::Value;

namespace mpk {
namespace {

int64_t readExtent(const JsonValue &json) { return json.integer(1, graph::kMaxExtent); }

std::optional<int64_t> readExtent(const std::optional<JsonValue> &json) {
  return json ? std::optional(readExtent(*json)) : std::nullopt;
}

std::optional<float> readSingle(const std::optional<JsonValue> &json) {
  return json ? std::optional(static_cast<float>(json->number())) : std::nullopt;
}

bool readFlag(const std::optional<JsonValue> &json) { return json && json->boolean(); }

/// The weights, the functions or the nodes read so far.
template <typename Named>
class Names {
public:
  Names(std::string_view kind, std::string_view hint) : kind(kind), hint(hint) {}

  /// Verifies the new op, so that a fault is reported at its own entry.
  void define(const JsonValue &entry, Named value) {
    JsonValue name = entry.at("name");
    if (name.string().empty())
      name.refuse("expected a name, found \"\"");
    auto [known, isNew] = definitions.try_emplace(name.string(), entry, value);
    if (!isNew)
      name.refuse(fmt::format("{} is already the name of {}; each {} needs its own", name.excerpt(),
                              known->second.first.place(), kind));
    if constexpr (std::is_same_v<Named, Value>)
      if (auto error = graph::findError(value.getDefiningOp()))
        entry.refuse(*error);
  }

  Named operator[](const JsonValue &name) const {
    auto known = definitions.find(name.string());
    if (known == definitions.end())
      name.refuse(fmt::format("unknown {} {}; {}", kind, name.excerpt(), hint));
    return known->second.second;
  }

private:
  std::string_view kind;
  std::string_view hint;
  std::map<std::string, std::pair<JsonValue, Named>> definitions;
};

class Reader {
public:
  explicit Reader(mlir::MLIRContext &context) : builder(context) {}

  mlir::OwningOpRef<mlir::ModuleOp> read(const JsonValue &json, const WeightStore *store) {
    version = readVersion(json);
    json.refuseOtherKeys({"$schema", "comment", "format", "version", "context_length", "weights",
                          "functions", "nodes", "outputs"});
    auto module = builder.startModel(readExtent(json.at("context_length")));
    for (const JsonValue &declaration : json.at("weights").elements())
      weights.define(declaration, readWeight(declaration, store));
    if (auto definitions = json.find("functions"))
      for (const JsonValue &definition : definitions->elements()) {
        checkKeys(definition, {"name", "comment", "language", "source", "inputs", "weights",
                               "granule", "shared_bytes"});
        functions.define(definition, readJsonFunction(builder, definition));
      }
    for (const JsonValue &node : json.at("nodes").elements())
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

  Value readWeight(const JsonValue &declaration, const WeightStore *store) {
    declaration.refuseOtherKeys(
        {"name", "dtype", "shape", "comment", "formula", "weights", "stack", "quantized", "rows"});
    JsonValue dtype = declaration.at("dtype");
    mlir::Type element = version == 1 ? builder.weightElementType(dtype.string())
                                      : graph::typeOf(builder.getContext(), readElementType(dtype));
    if (!element)
      dtype.refuse(fmt::format("expected bf16, f16 or f32, found {}", dtype.excerpt()));
    std::vector<int64_t> shape;
    for (const JsonValue &extent : declaration.at("shape").elements())
      shape.push_back(readExtent(extent));
    if (version == 1 && (shape.empty() || shape.size() > 2))
      declaration.refuse(fmt::format("expected one or two dimensions from 1 to {}, found [{}]",
                                     graph::kMaxExtent, fmt::join(shape, ", ")));
    std::string name = declaration.at("name").string();
    builder.setName(name);
    if (declaration.find("stack") || declaration.find("quantized") || declaration.find("rows")) {
      requireVersion2(declaration);
      return readJsonMatrix(builder, declaration, mlir::RankedTensorType::get(shape, element),
                            [&](const JsonValue &source) { return weights[source]; });
    }
    if (declaration.find("formula") || declaration.find("weights")) {
      requireVersion2(declaration);
      llvm::SmallVector<Value> sources = readWeights(declaration);
      auto isStored = [](Value source) { return source.getDefiningOp<graph::WeightOp>(); };
      if (shape.empty() || shape.size() > 2 || !llvm::all_of(sources, isStored))
        declaration.refuse("expected a vector or a matrix that is made from stored weights alone");
      return readJsonFormula(builder, declaration, sources,
                             mlir::RankedTensorType::get(shape, element));
    }
    if (store)
      checkStored(declaration, shape, *store);
    return builder.weight(name, element, shape);
  }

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
      requireVersion2(node);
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

  /// For a tuned op.
  Value realWeight(const JsonValue &name) const {
    Value weight = weights[name];
    mlir::Type element = mlir::cast<mlir::ShapedType>(weight.getType()).getElementType();
    if (!element.isBF16() && !element.isF16() && !element.isF32())
      name.refuse("expected a weight of bf16, f16 or f32; derive one from this with a formula");
    return weight;
  }

  Value readTokens(const JsonValue &) { return builder.tokens(); }

  Value readEmbedding(const JsonValue &node) {
    JsonValue name = node.at("tokens");
    if (!nodes[name].getDefiningOp<graph::TokensOp>())
      name.refuse(fmt::format("expected a node whose op is tokens, found {}", name.excerpt()));
    auto positions = findNewer(node, "positions");
    return builder.embedding(nodes[name], realWeight(node.at("table")),
                             readSingle(findNewer(node, "scale")),
                             positions ? realWeight(*positions) : nullptr);
  }

  Value readRmsNorm(const JsonValue &node) {
    return builder.rmsNorm(rows(node.at("input")), realWeight(node.at("weight")),
                           node.at("epsilon").number(), readFlag(findNewer(node, "unit_offset")));
  }

  Value readLayerNorm(const JsonValue &node) {
    return builder.layerNorm(rows(node.at("input")), realWeight(node.at("weight")),
                             realWeight(node.at("bias")), node.at("epsilon").number());
  }

  Value readExperts(const JsonValue &node) {
    return builder.experts(rows(node.at("input")), rows(node.at("router")),
                           realWeight(node.at("gate_up")), realWeight(node.at("down")),
                           readExtent(node.at("top_k")), readFlag(node.find("normalize")),
                           readFunction(node.at("function")));
  }

  Value readLinear(const JsonValue &node) {
    auto bias = node.find("bias");
    return builder.linear(rows(node.at("input")), realWeight(node.at("weight")),
                          bias ? realWeight(*bias) : nullptr);
  }

  graph::Activation readFunction(const JsonValue &name) const {
    auto function = graph::symbolizeActivation(name.string());
    if (!function)
      name.refuse(fmt::format("expected silu, relu, gelu, gelu_tanh or soft_cap, found {}",
                              name.excerpt()));
    if (isOfVersion2(name.string()))
      requireVersion2(name);
    return *function;
  }

  Value readActivation(const JsonValue &node) {
    return builder.activation(rows(node.at("input")), readFunction(node.at("function")),
                              readSingle(node.find("cap")));
  }

  std::vector<float> readSpeeds(const JsonValue &json, std::string_view key) const {
    std::vector<float> speeds;
    if (auto list = findNewer(json, key))
      for (const JsonValue &speed : list->elements())
        speeds.push_back(static_cast<float>(speed.number()));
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
    llvm::SmallVector<Value> used = readWeights(node);
    auto width = node.find("width");
    return builder.custom(function, inputs, used,
                          width ? readExtent(*width) : graph::widthOf(inputs.front()));
  }

  llvm::SmallVector<Value> readWeights(const JsonValue &entry) const {
    std::optional<JsonValue> names = entry.find("weights");
    return llvm::map_to_vector(names ? names->elements() : std::vector<JsonValue>(),
                               [&](const JsonValue &name) { return weights[name]; });
  }

  void requireVersion2(const JsonValue &entry) const {
    if (version < 2)
      entry.refuse("this needs \"version\": 2");
  }

  /// For a key that version 1 lacks.
  std::optional<JsonValue> findNewer(const JsonValue &entry, std::string_view key) const {
    std::optional<JsonValue> value = entry.find(key);
    if (value)
      requireVersion2(*value);
    return value;
  }

  Value readPositions(const JsonValue &) { return builder.positions(); }

  Value readFormula(const JsonValue &node) {
    llvm::SmallVector<Value> operands;
    if (auto names = node.find("inputs"))
      for (const JsonValue &name : names->elements())
        operands.push_back(rows(name));
    operands.append(readWeights(node));
    Shape shape = {mlir::ShapedType::kDynamic, readExtent(node.at("width"))};
    return readJsonFormula(builder, node, operands,
                           mlir::RankedTensorType::get(shape, builder.getF32Type()));
  }

  graph::GraphBuilder builder;
  int64_t version = 0;
  Names<Value> weights{"weight", "declare it in \"weights\""};
  Names<graph::FunctionAttr> functions{"function", "define it in \"functions\""};
  Names<Value> nodes{"node", "a node must be listed before those that use it"};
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
