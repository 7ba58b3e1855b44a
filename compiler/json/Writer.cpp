#include "compiler/json/JsonGraph.h"

#include "compiler/json/JsonFormula.h"
#include "compiler/json/JsonFunction.h"
#include "passes/graph/Formulas.h"
#include "passes/graph/Fusion.h"

#include <fmt/format.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace mpk {
namespace {

std::string number(FloatAttr attribute) {
  return attribute ? toString(Scalar::ofReal(attribute.getValueAsDouble()),
                              *graph::elementTypeOf(attribute.getType()))
                   : "";
}

std::string frequencies(graph::FrequenciesAttr attribute) {
  if (ArrayAttr radians = attribute.getRadians())
    return writeObject(
        {{"radians", fmt::format("[{}]", fmt::join(llvm::map_to_vector(
                                                       radians.getAsRange<FloatAttr>(), number),
                                                   ", "))}});
  IntegerAttr original = attribute.getOriginalContext();
  return writeObject({{"theta", number(attribute.getTheta())},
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

/// So that an older mpkc reads what it can.
int oldestVersionFor(graph::ModelOp model) {
  return llvm::any_of(model.getOps(),
                      [](Operation &op) {
                        auto rotary = dyn_cast<graph::RotaryOp>(op);
                        return graph::isGeneric(&op) || isa<graph::PositionsOp>(op) ||
                               (rotary && rotary.getFrequencies().getRadians());
                      })
             ? 2
             : 1;
}

class Writer {
public:
  std::string write(graph::ModelOp model) {
    for (graph::WeightOp weight : model.getOps<graph::WeightOp>())
      weightNames.insert(weight.getName().str());
    for (Operation &op : model.getBody()->without_terminator()) {
      if (graph::isScaffolding(&op))
        continue;
      if (graph::hasRows(op.getResult(0)))
        addNode(op);
      else
        addWeight(op);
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
                       kJsonGraphFormat, oldestVersionFor(model), model.getContextLength(),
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

  /// Quoted. A stored weight keeps its own, and others give way to it.
  std::string claim(std::set<std::string> &taken, const std::string &wanted) {
    std::string name = wanted;
    while (!taken.insert(name).second)
      name = fmt::format("{}~{}", wanted, ++copies);
    return quoteJson(name);
  }

  void addWeight(Operation &op) {
    Value weight = op.getResult(0);
    graph::FormulaReader reader;
    const formula::Tensor &tensor = reader.tensors[reader.tensorOf(weight)];
    Fields fields = declarationOf(tensor);
    if (graph::isGeneric(&op)) {
      WrittenFormula formula = writeJsonFormula(&op);
      fields.front().second = claim(weightNames, tensor.name);
      fields.insert(fields.end(), {{"weights", nameList(formula.operands)},
                                   {"formula", quoteJson(formula.text)}});
    }
    names[weight] = fields.front().second;
    weights.push_back(writeObject(fields));
  }

  void addNode(Operation &op) {
    bool isFormula = graph::isGeneric(&op);
    StringRef kind = isFormula ? "formula" : op.getName().stripDialect();
    if (isa<arith::AddFOp, arith::MulFOp>(op))
      kind.consume_back("f");
    names[op.getResult(0)] =
        claim(nodeNames, isFormula ? graph::nameOf(&op).str()
                                   : fmt::format("{}_{}", kind.str(), counts[kind]++));
    Fields fields = {{"name", name(op.getResult(0))}, {"op", quoteJson(kind)}};
    llvm::append_range(fields, isFormula ? fieldsOfFormula(op) : fieldsOf(&op));
    nodes.push_back(writeObject(fields));
  }

  Fields fieldsOfFormula(Operation &op) const {
    auto [operands, text] = writeJsonFormula(&op);
    size_t inputs = llvm::count_if(operands, graph::hasRows);
    return {{"inputs", nameList(ArrayRef(operands).take_front(inputs))},
            {"weights", nameList(ArrayRef(operands).drop_front(inputs))},
            {"width", fmt::to_string(graph::widthOf(op.getResult(0)))},
            {"formula", quoteJson(text)}};
  }

  Fields fieldsOf(Operation *node) const {
    return TypeSwitch<Operation *, Fields>(node)
        .Case<graph::TokensOp, graph::PositionsOp>([&](auto) { return Fields{}; })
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
  std::set<std::string> weightNames;
  std::set<std::string> nodeNames;
  int copies = 0;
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
