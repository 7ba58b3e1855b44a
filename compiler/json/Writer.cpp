#include "compiler/json/JsonGraph.h"

#include "compiler/json/JsonFormula.h"
#include "compiler/json/JsonFunction.h"
#include "passes/graph/Formulas.h"
#include "passes/graph/Fusion.h"
#include "runtime/quant/StoredFormat.h"
#include "runtime/support/Error.h"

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

std::string number(IntegerAttr attribute) {
  return attribute ? fmt::to_string(attribute.getInt()) : "";
}

std::string numbers(ArrayAttr list) {
  if (!list)
    return "";
  auto each =
      llvm::map_to_vector(list.getAsRange<FloatAttr>(), [](FloatAttr one) { return number(one); });
  return fmt::format("[{}]", fmt::join(each, ", "));
}

std::string flag(bool isSet) { return isSet ? "true" : ""; }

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
                       kJsonGraphFormat, version, model.getContextLength(),
                       fmt::join(weights, ",\n    "), functionsMember(model),
                       fmt::join(nodes, ",\n    "),
                       name(model.getBody()->getTerminator()->getOperand(0)));
  }

private:
  std::string name(Value value) const { return names.lookup(value); }

  /// Passes on the text of a field that version 1 lacks.
  std::string newer(std::string text) {
    version = text.empty() ? version : 2;
    return text;
  }

  /// The name of an op or a function.
  std::string keyword(StringRef word) {
    return isOfVersion2(word) ? newer(quoteJson(word)) : quoteJson(word);
  }

  std::string frequencies(graph::FrequenciesAttr attribute) {
    return writeObject({{"theta", number(attribute.getTheta())},
                        {"factor", number(attribute.getFactor())},
                        {"low_turns", number(attribute.getLowTurns())},
                        {"high_turns", number(attribute.getHighTurns())},
                        {"original_context", number(attribute.getOriginalContext())},
                        {"dimensions", newer(number(attribute.getDimensions()))},
                        {"amplitude", newer(number(attribute.getAmplitude()))},
                        {"radians", newer(numbers(attribute.getRadians()))},
                        {"long_radians", numbers(attribute.getLongRadians())}});
  }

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
    RankedTensorType type = graph::tensorTypeOf(weight);
    std::string wanted = graph::nameOf(&op).str();
    std::optional<ElementType> element = graph::elementTypeOf(type.getElementType());
    if (!element)
      throw BadInput("the type of '{}' is not supported", wanted);
    Fields fields =
        declarationOf({wanted, formula::Tensor::Source::Weight, *element, type.getShape()});
    if (!isa<graph::WeightOp>(op))
      fields.front().second = newer(claim(weightNames, wanted));
    if (graph::isGeneric(&op)) {
      WrittenFormula formula = writeJsonFormula(&op);
      fields.insert(fields.end(), {{"weights", nameList(formula.operands)},
                                   {"formula", quoteJson(formula.text)}});
    } else if (auto stack = dyn_cast<graph::StackOp>(op)) {
      fields.emplace_back("stack", nameList(stack.getPieces()));
    } else if (auto matrix = dyn_cast<graph::DequantizeOp>(op)) {
      std::optional<ArrayRef<int64_t>> rows = matrix.getRows();
      fields.insert(fields.end(),
                    {{"weights", nameList(matrix.getTensors())},
                     {"quantized", toText(quant::readStoredFormat(
                                       JsonValue::parse(matrix.getFormat(), wanted)))},
                     {"rows", rows ? fmt::format("[{}]", fmt::join(*rows, ", ")) : ""}});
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
    Fields fields = {{"name", name(op.getResult(0))}, {"op", keyword(kind)}};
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

  Fields fieldsOf(Operation *node) {
    return TypeSwitch<Operation *, Fields>(node)
        .Case<graph::TokensOp, graph::PositionsOp>([&](auto) { return Fields{}; })
        .Case([&](graph::EmbeddingOp op) {
          return Fields{{"tokens", name(op.getTokens())},
                        {"table", name(op.getTable())},
                        {"scale", newer(number(op.getScaleAttr()))},
                        {"positions", newer(name(op.getPositions()))}};
        })
        .Case([&](graph::RmsNormOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"weight", name(op.getWeight())},
                        {"epsilon", number(op.getEpsilonAttr())},
                        {"unit_offset", newer(flag(op.getUnitOffset()))}};
        })
        .Case([&](graph::LayerNormOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"weight", name(op.getWeight())},
                        {"bias", name(op.getBias())},
                        {"epsilon", number(op.getEpsilonAttr())}};
        })
        .Case([&](graph::ExpertsOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"router", name(op.getRouter())},
                        {"gate_up", name(op.getGateUp())},
                        {"down", name(op.getDown())},
                        {"top_k", number(op.getTopKAttr())},
                        {"normalize", flag(op.getNormalises())},
                        {"function", keyword(stringifyActivation(op.getActivation()))}};
        })
        .Case([&](graph::LinearOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"weight", name(op.getWeight())},
                        {"bias", name(op.getBias())}};
        })
        .Case([&](graph::ActivationOp op) {
          return Fields{{"input", name(op.getInput())},
                        {"function", keyword(stringifyActivation(op.getFunction()))},
                        {"cap", number(op.getCapAttr())}};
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
                        {"scale", number(op.getScaleAttr())},
                        {"window", newer(number(op.getWindowAttr()))},
                        {"soft_cap", newer(number(op.getSoftCapAttr()))}};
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
  /// The oldest that has all that is written, so that an older mpkc reads what it can.
  int version = 1;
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
