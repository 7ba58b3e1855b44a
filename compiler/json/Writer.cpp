#include "compiler/json/JsonGraph.h"

#include "compiler/json/JsonFunction.h"
#include "passes/graph/Fusion.h"

#include <charconv>
#include <fmt/format.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Support/DebugStringHelper.h>

using namespace mlir;

namespace mpk {
namespace {

/// Keys with their values as JSON text. A field without text is left out.
using Fields = std::vector<std::pair<std::string_view, std::string>>;

std::string object(const Fields &fields) {
  std::vector<std::string> members;
  for (const auto &[key, text] : fields)
    if (!text.empty())
      members.push_back(fmt::format("\"{}\": {}", key, text));
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

/// The shortest text that reads back as the same number.
std::string number(FloatAttr attribute) {
  if (!attribute)
    return "";
  double value = attribute.getValueAsDouble();
  if (attribute.getType().isF32()) {
    // A reader rounds twice, to double and then to float, which a few short forms do not survive.
    std::string text = fmt::to_string(static_cast<float>(value));
    double read = 0;
    std::from_chars(text.data(), text.data() + text.size(), read);
    if (static_cast<float>(read) == value)
      return text;
  }
  return fmt::to_string(value);
}

std::string frequencies(graph::FrequenciesAttr attribute) {
  IntegerAttr original = attribute.getOriginalContext();
  return object({{"theta", number(attribute.getTheta())},
                 {"factor", number(attribute.getFactor())},
                 {"low_turns", number(attribute.getLowTurns())},
                 {"high_turns", number(attribute.getHighTurns())},
                 {"original_context", original ? fmt::to_string(original.getInt()) : ""}});
}

/// Nothing if there are none, so that an older mpkc can read the graph.
std::string functionsMember(graph::ModelOp model) {
  llvm::SetVector<graph::FunctionAttr> functions;
  for (graph::CustomOp op : model.getOps<graph::CustomOp>())
    functions.insert(op.getFunction());
  if (functions.empty())
    return "";
  return fmt::format("  \"functions\": [\n    {}\n  ],\n",
                     fmt::join(llvm::map_to_vector(functions, writeJsonFunction), ",\n    "));
}

class Writer {
public:
  std::string write(graph::ModelOp model) {
    for (Operation &op : model.getBody()->without_terminator()) {
      if (auto weight = dyn_cast<graph::WeightOp>(op))
        addWeight(weight);
      else
        addNode(op);
    }
    return fmt::format(R"({{
  "format": "{}",
  "version": {},
  "context_length": {},
  "weights": [
    {}
  ],
{}  "nodes": [
    {}
  ],
  "outputs": {{"logits": {}}}
}}
)",
                       kJsonGraphFormat, kJsonGraphVersion, model.getContextLength(),
                       fmt::join(weights, ",\n    "), functionsMember(model),
                       fmt::join(nodes, ",\n    "),
                       name(model.getBody()->getTerminator()->getOperand(0)));
  }

private:
  std::string name(Value value) const { return names.lookup(value); }

  std::string nameList(ValueRange values) const {
    auto each = llvm::map_to_vector(values, [&](Value value) { return name(value); });
    return each.empty() ? "" : fmt::format("[{}]", fmt::join(each, ", "));
  }

  void addWeight(graph::WeightOp op) {
    names[op] = quoteJson(op.getName());
    weights.push_back(
        object({{"name", name(op)},
                {"dtype", quoteJson(debugString(op.getType().getElementType()))},
                {"shape", fmt::format("[{}]", fmt::join(op.getType().getShape(), ", "))}}));
  }

  void addNode(Operation &op) {
    StringRef kind = op.getName().stripDialect();
    if (isa<arith::AddFOp, arith::MulFOp>(op))
      kind.consume_back("f");
    names[op.getResult(0)] = quoteJson(fmt::format("{}_{}", kind.str(), counts[kind]++));
    Fields fields = {{"name", name(op.getResult(0))}, {"op", quoteJson(kind)}};
    llvm::append_range(fields, fieldsOf(&op));
    nodes.push_back(object(fields));
  }

  Fields fieldsOf(Operation *node) const {
    return TypeSwitch<Operation *, Fields>(node)
        .Case([&](graph::TokensOp) { return Fields{}; })
        .Case([&](graph::EmbeddingOp op) {
          return Fields{{"tokens", name(op.getTokens())}, {"table", name(op.getTable())}};
        })
        .Case([&](graph::RmsNormOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"weight", name(op.getWeight())},
                        {"epsilon", number(op.getEpsilonAttr())}};
        })
        .Case([&](graph::LinearOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"weight", name(op.getWeight())},
                        {"bias", name(op.getBias())}};
        })
        .Case([&](graph::ActivationOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"function", quoteJson(stringifyActivation(op.getFunction()))}};
        })
        .Case([&](graph::RotaryOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"head_size", fmt::to_string(op.getHeadSize())},
                        {"frequencies", frequencies(op.getFrequencies())}};
        })
        .Case([&](graph::AttentionOp op) {
          return Fields{{"query", name(op.getQuery())},
                        {"key", name(op.getKey())},
                        {"value", name(op.getValue())},
                        {"head_size", fmt::to_string(op.getHeadSize())},
                        {"scale", number(op.getScaleAttr())}};
        })
        .Case<arith::AddFOp, arith::MulFOp>(
            [&](auto op) { return Fields{{"inputs", nameList(op->getOperands())}}; })
        .Case([&](graph::CustomOp op) {
          return Fields{{"function", quoteJson(op.getFunction().getName().strref())},
                        {"inputs", nameList(op.getInputs())},
                        {"weights", nameList(op.getWeights())},
                        {"width", fmt::to_string(graph::widthOf(op))}};
        })
        .DefaultUnreachable("the verifier admits no other op");
  }

  /// Quoted already.
  DenseMap<Value, std::string> names;
  llvm::StringMap<int> counts;
  std::vector<std::string> weights;
  std::vector<std::string> nodes;
};

} // namespace

std::string writeJsonGraph(graph::ModelOp model) {
  OwningOpRef<graph::ModelOp> copy = model.clone();
  // Fusing first settles the order of the operands of sums and products.
  graph::fuse(*copy);
  graph::unfuse(*copy);
  return Writer().write(*copy);
}

} // namespace mpk
