#include "compiler/decoder/Probe.h"

#include "compiler/decoder/Rounding.h"
#include "compiler/onnx/Inputs.h"
#include "compiler/onnx/Nodes.h"

#include <algorithm>

namespace mpk::decoder {

using namespace formula;

namespace {

Shape shapeOfPast(const onnx::Port &port, int64_t past) {
  Shape shape;
  for (const onnx::Dimension &dimension : *port.shape) {
    const auto *fixed = std::get_if<int64_t>(&dimension);
    if (shape.size() % 2 == 1 && !fixed)
      throw BadInput("the heads of '{}' have no fixed number and size", port.name);
    shape.push_back(shape.size() == 2 ? past : shape.empty() ? 1 : *fixed);
  }
  return shape;
}

/// The results of the main graph's nodes that an output does not need.
std::set<std::string> findUnneeded(const onnx::Graph &graph, const std::string &output) {
  std::map<std::string, const onnx::Node *> makers;
  std::set<std::string> unneeded;
  for (const onnx::Node &node : graph.nodes) {
    unneeded.insert(node.outputs[0]);
    for (const std::string &name : node.outputs)
      if (!name.empty())
        makers[name] = &node;
  }
  for (std::vector<std::string> needed = {output}; !needed.empty();) {
    auto maker = makers.extract(needed.back());
    needed.pop_back();
    if (maker) {
      unneeded.erase(maker.mapped()->outputs[0]);
      onnx::addNamesUsedBy(*maker.mapped(), needed);
    }
  }
  return unneeded;
}

} // namespace

Probe::Probe(const onnx::Source &source, const Roles &roles, onnx::Calls calls, int64_t context)
    : source(source), roles(roles) {
  builder.isRounding = RoundingJudge(source, roles, builder);
  builder.tensors.allowHugeShapes();
  lengths.open(calls, context);
  rows = lengths.extentFor(lengths.rows);
  total = lengths.extentFor(lengths.past + lengths.rows);
  row = pool().freshIndex(rows);
  position = pool().freshIndex(total);
  std::map<std::string, onnx::Value> inputs;
  for (const onnx::Port &port : onnx::requiredInputs(source))
    inputs[port.name] = feed(port);
  tokens = inputs.at(roles.tokens).tensor;
  try {
    outputs = onnx::importGraph(builder, source, inputs);
  } catch (const BadInput &error) {
    throw BadInput("{}", lengths.spellStandIns(error.what()));
  }
  // None of the stored tensors' extents may be taken for a stand-in.
  for (uint32_t tensor = 0; tensor < builder.tensors.size(); ++tensor)
    if (const Tensor &stored = builder.tensors[tensor];
        !stored.formula && stored.source != Tensor::Source::Input)
      for (int64_t extent : stored.shape)
        lengths.extentFor(pool().integer(extent));
}

onnx::Value Probe::feed(const onnx::Port &port) {
  builder.name = port.name;
  bool isMask = port.name == roles.mask;
  if (!isMask && port.name != roles.positions)
    return builder.input(port.name, *port.type,
                         port.name == roles.tokens
                             ? Shape{1, rows}
                             : shapeOfPast(port, lengths.extentFor(lengths.past)));
  return builder.compute(*port.type, {1, isMask ? total : rows}, [&](const Exprs &i) {
    if (port.name == roles.zeroed)
      return pool().integer(0);
    return isMask ? pool().integer(1) : i[1] + lengths.past;
  });
}

const Tensor *Probe::reductionOf(Expr value, Op combiner) const {
  const Tensor *tensor = value.is(Op::Load) ? &tensorOf(value) : nullptr;
  return tensor && tensor->reduces() && tensor->formula->combiner == combiner ? tensor : nullptr;
}

Expr Probe::termOf(Expr load, Expr index) const {
  Expr reduction = tensorOf(load).formula;
  return substitute(substituteAxes(reduction[1], load->operands), {{reduction[0], index}});
}

Exprs Probe::dataLoadsOf(Expr value) const {
  Exprs loads = nodesOf(value, Op::Load);
  std::erase_if(loads, [&](Expr load) { return !isData(load) || isTokens(load); });
  return loads;
}

Expr Probe::indexFor(std::string_view purpose, int64_t extent) {
  auto [entry, isNew] = indices.try_emplace({purpose, extent});
  if (isNew)
    entry->second = pool().freshIndex(extent);
  return entry->second;
}

std::function<double(std::initializer_list<int64_t>)> Probe::functionOf(Expr value, Exprs over) {
  return [evaluation = builder.evaluationOf(cast(ElementType::F64, value), std::move(over))](
             std::initializer_list<int64_t> place) mutable { return evaluation.at(place).real(); };
}

std::string Probe::nameOf(Expr value) const {
  std::optional<uint32_t> origin = builder.symbolic.originOf(value);
  if (!origin)
    return "formula";
  const std::string &name = builder.tensors[*origin].name;
  return name.substr(0, name.rfind('~'));
}

std::string Probe::nameOfOutput(size_t output) const {
  return source.outputNames.empty() ? source.model.graph.outputs[output].name
                                    : source.outputNames[output];
}

void Probe::checkAssumptions(size_t logits) {
  const onnx::Graph &graph = source.model.graph;
  std::set<std::string> unneeded = findUnneeded(graph, graph.outputs[logits].name);
  // No call reads the cache that the last one gives.
  for (const auto &[node, reach] : builder.symbolic.assumptions)
    if (unneeded.contains(node))
      lengths.shorten(reach + 1);
  for (const auto &[node, reach] : builder.symbolic.assumptions)
    if (!unneeded.contains(node) && reach < lengths.limit)
      throw BadInput("'{0}' has another shape or branch in a sequence of more than {1} tokens, as "
                     "where a window cuts the past; --max-context {1} stays within that",
                     node, reach);
}

} // namespace mpk::decoder
