#include "compiler/json/JsonGraph.h"

#include "compiler/json/JsonAttributes.h"
#include "compiler/json/JsonFormula.h"
#include "compiler/json/JsonFunction.h"
#include "passes/graph/Formulas.h"
#include "passes/graph/Fusion.h"
#include "runtime/quant/StoredFormat.h"
#include "support/Error.h"

#include <fmt/format.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>

using namespace mlir;

namespace mpk {
namespace {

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
  "outputs": {{{}}}
}}
)",
                       kJsonGraphFormat, kJsonGraphVersion, model.getContextLength(),
                       fmt::join(weights, ",\n    "), functionsMember(model),
                       fmt::join(nodes, ",\n    "), outputsOf(model.getOutput()));
  }

private:
  std::string name(Value value) const { return names.lookup(value); }

  std::string outputsOf(graph::OutputOp output) const {
    std::string text = fmt::format("\"logits\": {}", name(output.getLogits()));
    for (auto [port, value] : output.getNamedOutputs())
      text += fmt::format(", {}: {}", quoteJson(port), name(value));
    return text;
  }

  std::string nameList(ValueRange values) const {
    auto each = llvm::map_to_vector(values, [&](Value value) { return name(value); });
    return each.empty() ? "" : fmt::format("[{}]", fmt::join(each, ", "));
  }

  /// Quoted. A stored weight keeps its own, and others give way to it.
  std::string takeName(std::set<std::string> &taken, const std::string &wanted) {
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
      fields.front().second = takeName(weightNames, wanted);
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
                     {"quantized", toText(matrix.getFormat().getValue())},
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
        takeName(nodeNames, isFormula ? graph::nameOf(&op).str()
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

  Fields fieldsOf(Operation *op) const {
    if (auto custom = dyn_cast<graph::CustomOp>(op))
      return {{"function", quoteJson(custom.getFunction().getName().strref())},
              {"inputs", nameList(custom.getInputs())},
              {"weights", nameList(custom.getWeights())},
              {"width", fmt::to_string(graph::widthOf(custom))}};
    if (isa<arith::AddFOp, arith::MulFOp>(op))
      return {{"inputs", nameList(op->getOperands())}};
    auto node = cast<graph::NodeOpInterface>(op);
    Fields fields;
    unsigned operands = 0;
    for (const graph::Field &field : node.getFields())
      fields.emplace_back(field.key, field.isOperand()
                                         ? name(node.getOperandField(operands++))
                                         : writeAttribute(field.form, op->getAttr(field.key)));
    return fields;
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
