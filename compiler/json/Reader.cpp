#include "compiler/json/JsonGraph.h"

#include "compiler/json/JsonFunction.h"
#include "ir/graph/GraphBuilder.h"

#include <fmt/format.h>
#include <map>

using mlir::Value;

namespace mpk {
namespace {

int64_t readExtent(const JsonValue &json) { return json.integer(1, graph::kMaxExtent); }

/// Null is refused so that it cannot pass for an absent key, as it does in `JsonValue::find`.
void checkKeys(const JsonValue &object, const std::vector<std::string_view> &known) {
  object.refuseOtherKeys(known);
  for (const auto &[key, value] : object.members())
    if (value.isNull() && key != "comment")
      value.refuse("expected a value, found null; an optional key can be left out");
}

void checkVersion(const JsonValue &json) {
  if (!isJsonGraph(json))
    json.at("format").refuse(
        fmt::format("expected \"{}\", found {}", kJsonGraphFormat, json.at("format").excerpt()));
  JsonValue version = json.at("version");
  if (version.integer(1) > kJsonGraphVersion)
    version.refuse(fmt::format("version {} needs a newer mpkc; this one reads up to version {}",
                               version.excerpt(), kJsonGraphVersion));
}

void checkStored(const JsonValue &declaration, const std::vector<int64_t> &shape,
                 const WeightStore &store) {
  JsonValue name = declaration.at("name");
  const StoredTensor *tensor = store.find(name.string());
  if (!tensor)
    name.refuse(
        fmt::format("{} has no tensor {}", store.origin().string(), quoteJson(name.string())));
  std::string stored = fmt::format("{} in {}", quoteJson(name.string()), tensor->file.string());
  JsonValue dtype = declaration.at("dtype");
  if (tensor->type != parseElementType(dtype.string()))
    dtype.refuse(fmt::format("expected the type of {}, which is {}, found {}", stored,
                             tensor->typeName, dtype.excerpt()));
  if (tensor->shape != shape)
    declaration.at("shape").refuse(
        fmt::format("expected the shape of {}, which is [{}], found [{}]", stored,
                    fmt::join(tensor->shape, ", "), fmt::join(shape, ", ")));
}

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
    checkVersion(json);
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
    declaration.refuseOtherKeys({"name", "dtype", "shape", "comment"});
    JsonValue dtype = declaration.at("dtype");
    mlir::Type element = builder.weightElementType(dtype.string());
    if (!element)
      dtype.refuse(fmt::format("expected bf16, f16 or f32, found {}", dtype.excerpt()));
    std::vector<int64_t> shape;
    for (const JsonValue &extent : declaration.at("shape").elements())
      shape.push_back(readExtent(extent));
    if (store)
      checkStored(declaration, shape, *store);
    std::string name = declaration.at("name").string();
    builder.setName(name);
    return builder.weight(name, element, shape);
  }

  Value readNode(const JsonValue &node) {
    static const NodeKind kKinds[] = {
        {"tokens", {}, &Reader::readTokens},
        {"embedding", {"tokens", "table"}, &Reader::readEmbedding},
        {"rms_norm", {"input", "weight", "epsilon"}, &Reader::readRmsNorm},
        {"linear", {"input", "weight", "bias"}, &Reader::readLinear},
        {"activation", {"input", "function"}, &Reader::readActivation},
        {"rotary", {"input", "head_size", "frequencies"}, &Reader::readRotary},
        {"attention", {"query", "key", "value", "head_size", "scale"}, &Reader::readAttention},
        {"add", {"inputs"}, &Reader::readBinary<&graph::GraphBuilder::add>},
        {"mul", {"inputs"}, &Reader::readBinary<&graph::GraphBuilder::mul>},
        {"custom", {"function", "inputs", "weights", "width"}, &Reader::readCustom},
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
    return builder.embedding(nodes[name], weights[node.at("table")]);
  }

  Value readRmsNorm(const JsonValue &node) {
    return builder.rmsNorm(rows(node.at("input")), weights[node.at("weight")],
                           node.at("epsilon").number());
  }

  Value readLinear(const JsonValue &node) {
    auto bias = node.find("bias");
    return builder.linear(rows(node.at("input")), weights[node.at("weight")],
                          bias ? weights[*bias] : nullptr);
  }

  Value readActivation(const JsonValue &node) {
    JsonValue name = node.at("function");
    auto function = graph::symbolizeActivation(name.string());
    if (!function)
      name.refuse(fmt::format("expected silu, relu or gelu_tanh, found {}", name.excerpt()));
    return builder.activation(rows(node.at("input")), *function);
  }

  graph::FrequenciesAttr readFrequencies(const JsonValue &json) {
    checkKeys(json, {"theta", "factor", "low_turns", "high_turns", "original_context"});
    auto number = [&](const std::optional<JsonValue> &value) {
      return value ? builder.getF64FloatAttr(value->number()) : nullptr;
    };
    mlir::FloatAttr theta = number(json.at("theta"));
    mlir::FloatAttr factor = number(json.find("factor"));
    mlir::FloatAttr lowTurns = number(json.find("low_turns"));
    mlir::FloatAttr highTurns = number(json.find("high_turns"));
    mlir::IntegerAttr original;
    if (auto length = json.find("original_context"))
      original = builder.getI64IntegerAttr(readExtent(*length));
    graph::FrequenciesAttr frequencies;
    auto error = graph::captureError(*builder.getContext(), [&] {
      frequencies = graph::FrequenciesAttr::getChecked([&] { return builder.emitError(); },
                                                       builder.getContext(), theta, factor,
                                                       lowTurns, highTurns, original);
    });
    if (error)
      json.refuse(*error);
    return frequencies;
  }

  Value readRotary(const JsonValue &node) {
    return builder.rotary(rows(node.at("input")), readExtent(node.at("head_size")),
                          readFrequencies(node.at("frequencies")));
  }

  Value readAttention(const JsonValue &node) {
    std::optional<float> scale;
    if (auto given = node.find("scale"))
      scale = given->number();
    return builder.attention(rows(node.at("query")), rows(node.at("key")), rows(node.at("value")),
                             readExtent(node.at("head_size")), scale);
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
    llvm::SmallVector<Value> used;
    if (auto names = node.find("weights"))
      for (const JsonValue &name : names->elements())
        used.push_back(weights[name]);
    auto width = node.find("width");
    return builder.custom(function, inputs, used,
                          width ? readExtent(*width) : graph::widthOf(inputs.front()));
  }

  graph::GraphBuilder builder;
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
