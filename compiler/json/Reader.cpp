#include "compiler/json/JsonGraph.h"

#include "compiler/json/JsonAttributes.h"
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

std::vector<JsonValue> readList(const JsonValue &list, size_t most) {
  std::vector<JsonValue> entries = list.elements();
  if (entries.size() > most)
    list.refuse(fmt::format("expected at most {} entries, found {}", most, entries.size()));
  return entries;
}

class Reader {
public:
  explicit Reader(mlir::MLIRContext &context) : builder(context) {
    // Not getRegisteredOperationsByDialect, which finds no op of this dialect in MLIR 22.
    for (mlir::RegisteredOperationName name : context.getRegisteredOperations())
      if (name.hasInterface<graph::NodeOpInterface>())
        dialectNodes.emplace(name.stripDialect(), name);
  }

  mlir::OwningOpRef<mlir::ModuleOp> read(const JsonValue &json, const WeightStore *store) {
    checkVersion(json);
    json.refuseOtherKeys({"$schema", "comment", "format", "version", "context_length", "weights",
                          "functions", "nodes", "outputs"});
    auto module = builder.startModel(readExtent(json.at("context_length")));
    for (const JsonValue &declaration : readList(json.at("weights"), kMaxWeights))
      weights.declare(declaration, store);
    if (auto definitions = json.find("functions"))
      for (const JsonValue &definition : readList(*definitions, kMaxNodes)) {
        checkKeys(definition, {"name", "comment", "language", "source", "inputs", "weights",
                               "granule", "shared_bytes"});
        functions.define(definition, readJsonFunction(builder, definition));
      }
    for (const JsonValue &node : readList(json.at("nodes"), kMaxNodes))
      nodes.define(node, readNode(node));
    JsonValue outputs = json.at("outputs");
    graph::OutputOp output = builder.output(rows(outputs.at("logits")));
    auto members = outputs.members();
    if (members.size() > 1 + graph::kMaxNamedOutputs)
      outputs.refuse(fmt::format("expected at most {} outputs beside the logits, found {}",
                                 graph::kMaxNamedOutputs, members.size() - 1));
    for (const auto &[name, node] : members)
      if (name != "logits")
        output.addNamedOutput(name, rows(node));
    if (auto error = graph::findError(*module))
      json.refuse(*error);
    return module;
  }

private:
  using Form = graph::Field::Form;
  using Presence = graph::Field::Presence;

  /// A node that is no op of the graph dialect, or that has lists of operands.
  struct SpecialNode {
    std::string_view op;
    std::vector<std::string_view> keys;
    Value (Reader::*read)(const JsonValue &);
  };

  static llvm::ArrayRef<SpecialNode> specialNodes() {
    static const SpecialNode kNodes[] = {
        {"add", {"inputs"}, &Reader::readBinary<&graph::GraphBuilder::add>},
        {"mul", {"inputs"}, &Reader::readBinary<&graph::GraphBuilder::mul>},
        {"custom", {"function", "inputs", "weights", "width"}, &Reader::readCustom},
        {"formula", {"inputs", "weights", "width", "formula"}, &Reader::readFormula},
    };
    return kNodes;
  }

  void startNode(const JsonValue &node, std::vector<std::string_view> keys) {
    keys.insert(keys.begin(), {"name", "op", "comment"});
    checkKeys(node, keys);
    builder.setName(node.at("name").string());
  }

  Value readNode(const JsonValue &node) {
    JsonValue op = node.at("op");
    if (auto found = dialectNodes.find(op.string()); found != dialectNodes.end())
      return readDialectNode(node, found->second);
    auto known = llvm::to_vector(llvm::make_first_range(dialectNodes));
    for (const SpecialNode &special : specialNodes()) {
      if (special.op == op.string()) {
        startNode(node, special.keys);
        return (this->*special.read)(node);
      }
      known.push_back(special.op);
    }
    llvm::sort(known);
    op.refuse(fmt::format("unknown op {}; the ops are {}", op.excerpt(), fmt::join(known, ", ")));
  }

  Value readDialectNode(const JsonValue &node, mlir::RegisteredOperationName name) {
    const auto *description = name.getInterface<graph::NodeOpInterface>();
    std::vector<std::string_view> keys;
    for (const graph::Field &field : description->getFields())
      if (field.presence != Presence::Fused)
        keys.push_back(field.key);
    startNode(node, keys);

    mlir::OperationState state(builder.getLoc(), name);
    llvm::SmallVector<int32_t> operandCounts;
    for (const graph::Field &field : description->getFields()) {
      std::optional<JsonValue> value =
          field.presence == Presence::Required ? node.at(field.key) : node.find(field.key);
      if (field.isOperand())
        operandCounts.push_back(value.has_value());
      if (value && field.isOperand())
        state.addOperands(readOperand(field.form, *value));
      else if (mlir::Attribute attribute =
                   value ? readAttribute(builder, field.form, *value) : nullptr)
        state.addAttribute(field.key, attribute);
    }
    if (name.hasTrait<mlir::OpTrait::AttrSizedOperandSegments>())
      state.addAttribute("operandSegmentSizes", builder.getDenseI32ArrayAttr(operandCounts));
    description->addDefaults(builder, state.attributes);
    state.addTypes(description->inferResultType(builder, state.operands));
    mlir::Operation *op = builder.mlir::OpBuilder::create(state);
    if (auto attention = mlir::dyn_cast<graph::AttentionOp>(op))
      countKvHeads(node, attention);
    return op->getResult(0);
  }

  Value readOperand(Form form, const JsonValue &name) const {
    switch (form) {
    case Form::Tokens:
      if (!nodes[name].getDefiningOp<graph::TokensOp>())
        name.refuse(fmt::format("expected a node whose op is tokens, found {}", name.excerpt()));
      return nodes[name];
    case Form::Weight:
      return weights.real(name);
    case Form::Matrix:
      return weights.ofLinear(name);
    case Form::Stack:
      return weights.ofExperts(name);
    default:
      return rows(name);
    }
  }

  void countKvHeads(const JsonValue &node, graph::AttentionOp op) {
    kvHeads += graph::widthOf(op.getKey()) / op.getHeadSizeAttr().getInt();
    if (kvHeads > kMaxKvHeads)
      node.refuse(fmt::format("expected at most {} key heads in all layers, found {}", kMaxKvHeads,
                              kvHeads));
  }

  Value rows(const JsonValue &name) const {
    Value value = nodes[name];
    if (value.getDefiningOp<graph::TokensOp>())
      name.refuse(fmt::format("expected a node with rows of numbers, found the tokens {}; pass "
                              "them through an embedding",
                              name.excerpt()));
    return value;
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
  std::map<std::string_view, mlir::RegisteredOperationName> dialectNodes;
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
