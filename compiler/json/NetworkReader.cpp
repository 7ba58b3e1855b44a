#include "compiler/json/JsonNetwork.h"

#include "compiler/json/JsonFields.h"
#include "runtime/formula/Semantics.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace mpk {
namespace {

constexpr int64_t kDefaultOpset = 23;

/// JSON has no infinity and no NaN, so those are strings.
double readReal(const JsonValue &json) {
  const std::map<std::string, double> special = {
      {"inf", HUGE_VAL}, {"-inf", -HUGE_VAL}, {"nan", NAN}};
  auto found = json.isString() ? special.find(json.string()) : special.end();
  return found == special.end() ? json.number() : found->second;
}

Scalar readElement(const JsonValue &json, ElementType type) {
  if (isReal(type))
    return convert(Scalar::ofReal(readReal(json)), ElementType::F64, type);
  if (type == ElementType::Bool)
    return {json.boolean()};
  if (type == ElementType::U64 && json.raw().is_number_unsigned())
    return {static_cast<int64_t>(json.raw().get<uint64_t>())};
  // A real of this size is whole.
  if (type == ElementType::U64 && json.number() >= 0x1p63 && json.number() < 0x1p64)
    return convert(Scalar::ofReal(json.number()), ElementType::F64, type);
  auto [low, high] = formula::rangeOfType(type);
  return {json.integer(isUnsigned(type) ? 0 : low, high)};
}

class NetworkReader {
public:
  explicit NetworkReader(const JsonValue &json)
      : json(json), source{{}, {}, json.place(), "nodes"} {}

  onnx::Source read(const WeightStore *store) {
    checkVersion(json);
    checkKeys(json, {"$schema", "comment", "format", "version", "opset", "inputs", "weights",
                     "constants", "nodes", "outputs"});
    std::optional<JsonValue> opset = json.find("opset");
    source.model.opsets[""] = opset ? opset->integer(1) : kDefaultOpset;
    for (const JsonValue &input : json.at("inputs").elements())
      graph.inputs.push_back(readInput(input));
    for (const JsonValue &weight : listOf("weights")) {
      checkKeys(weight, {"name", "comment", "dtype", "shape"});
      StoredTensor declared = readDeclaration(weight);
      if (store)
        checkStored(weight, declared.shape, *store);
      source.weights[claim(weight.at("name"))] = declared;
    }
    for (const JsonValue &constant : listOf("constants")) {
      checkKeys(constant, {"name", "comment", "dtype", "shape", "values"});
      graph.initializers[claim(constant.at("name"))] = readTensor(constant);
    }
    for (const JsonValue &node : json.at("nodes").elements())
      graph.nodes.push_back(readNode(node));
    readOutputs(json.at("outputs"));
    return std::move(source);
  }

private:
  std::vector<JsonValue> listOf(std::string_view key) const {
    std::optional<JsonValue> list = json.find(key);
    return list ? list->elements() : std::vector<JsonValue>();
  }

  std::string claim(const JsonValue &name) {
    if (name.string().empty() || !names.insert(name.string()).second)
      name.refuse(
          fmt::format("expected a name that no other tensor has, found {}", name.excerpt()));
    return name.string();
  }

  onnx::Port readInput(const JsonValue &input) {
    checkKeys(input, {"name", "comment", "dtype", "shape"});
    std::vector<onnx::Dimension> shape;
    for (const JsonValue &extent : input.at("shape").elements())
      shape.push_back(extent.isString() ? onnx::Dimension(extent.string())
                                        : extent.integer(0, formula::kMaxVolume));
    return {claim(input.at("name")), readElementType(input.at("dtype")), input.at("dtype").string(),
            shape};
  }

  StoredTensor readDeclaration(const JsonValue &entry) const {
    return {entry.at("dtype").string(),
            readElementType(entry.at("dtype")),
            readShape(entry.at("shape")),
            {},
            source.origin};
  }

  StoredTensor readTensor(const JsonValue &entry) {
    StoredTensor tensor = readDeclaration(entry);
    std::vector<JsonValue> values = entry.at("values").elements();
    if (std::ssize(values) != volumeOf(tensor.shape))
      entry.at("values").refuse(fmt::format("expected {} numbers in row-major order, found {}",
                                            volumeOf(tensor.shape), values.size()));
    auto bytes = std::make_shared<std::string>(values.size() * bytesOf(*tensor.type), 0);
    for (size_t i = 0; i < values.size(); ++i)
      storeScalar(*tensor.type, bytes->data(), int64_t(i), readElement(values[i], *tensor.type));
    source.model.storage.push_back(bytes);
    tensor.bytes = *bytes;
    return tensor;
  }

  onnx::Attribute readAttribute(const std::string &name, const JsonValue &value) {
    if (value.isObject()) {
      checkKeys(value, {"dtype", "shape", "values"});
      return readTensor(value);
    }
    if (value.isString() && (name == "to" || name.ends_with("dtype")))
      return onnx::codeOf(readElementType(value));
    if (value.isString())
      return value.string();
    if (value.raw().is_boolean())
      return int64_t(value.boolean());
    auto isWhole = [](const JsonValue &each) {
      return each.number() == std::rint(each.number()) && std::abs(each.number()) <= 0x1p63;
    };
    if (!value.isArray())
      return isWhole(value) ? onnx::Attribute(value.integer()) : value.number();
    std::vector<JsonValue> elements = value.elements();
    bool areWhole = std::ranges::all_of(elements, isWhole);
    Shape wholes;
    std::vector<double> reals;
    for (const JsonValue &each : elements)
      areWhole ? wholes.push_back(each.integer()) : reals.push_back(each.number());
    return areWhole ? onnx::Attribute(wholes) : reals;
  }

  onnx::Node readNode(const JsonValue &entry) {
    onnx::Node node;
    node.name = entry.at("name").string();
    std::string op = entry.at("op").string();
    if (op == "formula") {
      checkKeys(entry, {"name", "comment", "op", "inputs", "dtype", "shape", "formula"});
      StoredTensor result = readDeclaration(entry);
      node.attributes = {{"dtype", result.typeName},
                         {"shape", result.shape},
                         {"formula", readLines(entry.at("formula"))}};
      op = "mpk.json.formula";
    } else if (op.starts_with("mpk.")) {
      entry.at("op").refuse("names that start with \"mpk.\" are reserved");
    } else {
      checkKeys(entry, {"name", "comment", "op", "inputs", "outputs", "attributes"});
    }
    size_t dot = op.rfind('.');
    node.domain = dot == std::string::npos ? "" : op.substr(0, dot);
    node.op = op.substr(dot + 1);
    if (std::optional<JsonValue> inputs = entry.find("inputs"))
      for (const JsonValue &name : inputs->elements())
        node.inputs.push_back(name.string());
    std::optional<JsonValue> outputs = entry.find("outputs");
    for (const JsonValue &name : outputs ? outputs->elements() : std::vector{entry.at("name")})
      node.outputs.push_back(outputs && name.string().empty() ? "" : claim(name));
    if (std::optional<JsonValue> attributes = entry.find("attributes"))
      for (const auto &[name, value] : attributes->members())
        node.attributes[name] = readAttribute(name, value);
    return node;
  }

  /// An entry is the name of a tensor, or `{"name", "tensor"}` to give it another.
  void readOutputs(const JsonValue &outputs) {
    std::set<std::string> taken;
    for (const JsonValue &output : outputs.elements()) {
      if (output.isObject())
        checkKeys(output, {"name", "tensor"});
      JsonValue tensor = output.isObject() ? output.at("tensor") : output;
      JsonValue name = output.isObject() ? output.at("name") : output;
      if (!names.contains(tensor.string()))
        tensor.refuse(fmt::format("there is no tensor {}", tensor.excerpt()));
      if (name.string().empty() || !taken.insert(name.string()).second)
        name.refuse(
            fmt::format("expected a name that no other output has, found {}", name.excerpt()));
      graph.outputs.push_back({tensor.string(), std::nullopt, "undefined", std::nullopt});
      source.outputNames.push_back(name.string());
    }
  }

  const JsonValue &json;
  onnx::Source source;
  onnx::Graph &graph = source.model.graph;
  std::set<std::string> names;
};

} // namespace

bool isJsonNetwork(const JsonValue &json) {
  return json.isObject() && json.find("nodes") && json.find("inputs") &&
         !json.find("context_length");
}

onnx::Source readJsonNetwork(const JsonValue &json, const WeightStore *weights) {
  return NetworkReader(json).read(weights);
}

} // namespace mpk
