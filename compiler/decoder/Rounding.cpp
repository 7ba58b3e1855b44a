#include "compiler/decoder/Rounding.h"

#include "compiler/onnx/Nodes.h"

#include <algorithm>
#include <ranges>

namespace mpk::decoder {

using namespace formula;

RoundingJudge::RoundingJudge(const onnx::Source &source, const Roles &roles,
                             const onnx::Builder &builder)
    : builder(builder) {
  auto valuesReadBy = [](const onnx::Node &node) {
    std::vector<std::string> names;
    if (node.op != "Shape" && node.op != "Size")
      onnx::addNamesUsedBy(node, names);
    if (node.op == "CastLike" && !names.empty())
      names.resize(1);
    std::erase(names, "");
    return names;
  };
  auto hasAny = [](const std::set<std::string> &set, const std::vector<std::string> &names) {
    return std::ranges::any_of(names, [&](const std::string &name) { return set.contains(name); });
  };
  const std::vector<onnx::Node> &nodes = source.model.graph.nodes;
  std::set<std::string> data(roles.pasts.begin(), roles.pasts.end());
  data.insert(roles.tokens);
  for (const onnx::Node &node : nodes)
    if (hasAny(data, valuesReadBy(node)))
      data.insert(node.outputs.begin(), node.outputs.end());
  for (const onnx::Node &node : std::views::reverse(nodes))
    if (((node.op == "Sin" || node.op == "Cos") && !hasAny(data, node.outputs)) ||
        hasAny(partsOfAngles, node.outputs))
      for (const std::string &name : valuesReadBy(node))
        partsOfAngles.insert(name);
}

bool RoundingJudge::operator()(const onnx::Value &value) {
  if (!isReal(value.type))
    return bytesOf(value.type) == 1;
  if (partsOfAngles.contains(builder.name))
    return false;
  Expr element = value(builder.pool().axes(value.shape));
  return builder.isData(element) || !growsWithPosition(builder.symbolic.flat(element));
}

/// A wave, a table's entry and a mask depend on positions too, but stay small.
bool RoundingJudge::growsWithPosition(Expr value) {
  if (value->type == ElementType::Bool || value.is(Op::Load) || value.is(Op::Sin) ||
      value.is(Op::Cos) || !builder.lengths.concern(value))
    return false;
  if (!isReal(value->type))
    return !value->range.isWithin({-1, 1});
  if (auto known = growing.find(value); known != growing.end())
    return known->second;
  bool grows = std::ranges::any_of(value->operands, [&](Expr x) { return growsWithPosition(x); });
  return growing[value] = grows;
}

} // namespace mpk::decoder
