#include "compiler/onnx/Expansion.h"
#include "compiler/onnx/Import.h"
#include "compiler/onnx/Nodes.h"
#include "compiler/onnx/Operators.h"
#include "support/Json.h"

#include <fmt/format.h>

namespace mpk::onnx {
namespace {

std::string fullNameOf(const Node &node) {
  return node.domain.empty() ? node.op : node.domain + "." + node.op;
}

/// The C API would end it there.
void checkBindable(const std::string &name, const std::string &origin) {
  if (name.find('\0') != std::string::npos)
    throw BadInput("{}: nothing can be bound to the name {}; expected no NUL in that of an input, "
                   "an output or a weight",
                   origin, quoteJson(name));
}

class SupportCheck {
public:
  explicit SupportCheck(const Model &model) : model(model) {}

  void visit(const Graph &graph, const Opsets &opsets) {
    for (const Node &node : graph.nodes) {
      const Operator *known = findOperator(node.domain, node.op);
      auto opset = opsets.find(node.domain);
      if (const Function *function = findFunction(model, node)) {
        if (seen.insert(function).second)
          pending.push_back(function);
      } else if (known && opset != opsets.end() && opset->second < known->since) {
        nodesByOperator[fmt::format("{} before opset {}", node.op, known->since)].push_back(
            labelOf(node));
      } else if (!known && !isIf(node)) {
        nodesByOperator[fullNameOf(node)].push_back(labelOf(node));
      }
      for (const Graph *branch : branchesOf(node))
        visit(*branch, opsets);
    }
  }

  std::vector<std::string> run() {
    constexpr size_t kMostNames = 5;
    visit(model.graph, model.opsets);
    // NOLINTNEXTLINE(modernize-loop-convert): it grows.
    for (size_t next = 0; next < pending.size(); ++next)
      visit(pending[next]->body, pending[next]->opsets);
    std::vector<std::string> faults;
    faults.reserve(nodesByOperator.size());
    for (const auto &[name, nodes] : nodesByOperator)
      faults.push_back(fmt::format(
          "the operator {}, in {}{}", name, fmt::join(part(nodes, 0, kMostNames), ", "),
          nodes.size() > kMostNames ? fmt::format(" and {} more", nodes.size() - kMostNames) : ""));
    for (const Port &port : model.graph.inputs)
      if (!port.type)
        faults.push_back(fmt::format("the type {}, of the input '{}'", port.typeName, port.name));
    for (const Port &port : model.graph.outputs)
      if (!port.type && port.typeName != "undefined")
        faults.push_back(fmt::format("the type {}, of the output '{}'", port.typeName, port.name));
    return faults;
  }

private:
  const Model &model;
  std::set<const Function *> seen;
  std::vector<const Function *> pending;
  std::map<std::string, std::vector<std::string>> nodesByOperator;
};

} // namespace

void checkSupport(const Source &source) {
  constexpr size_t kMostFaults = 100;
  checkExpansion(source.model, source.origin);
  for (const Port &port : joined(source.model.graph.inputs, source.model.graph.outputs))
    checkBindable(port.name, source.origin);
  for (const std::string &name : source.outputNames)
    checkBindable(name, source.origin);
  for (const auto &[name, weight] : source.weights)
    checkBindable(name, source.origin);
  if (std::vector<std::string> faults = SupportCheck(source.model).run(); !faults.empty())
    throw BadInput("{}: it uses what is not supported:\n  {}{}", source.origin,
                   fmt::join(part(faults, 0, kMostFaults), "\n  "),
                   faults.size() > kMostFaults ? "\n  and more" : "");
}

} // namespace mpk::onnx
