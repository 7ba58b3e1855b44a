#ifndef MPK_COMPILER_ONNX_NODES_H
#define MPK_COMPILER_ONNX_NODES_H

#include "runtime/formats/Onnx.h"

namespace mpk::onnx {

/// Null unless the node calls one.
inline const Function *findFunction(const Model &model, const Node &node) {
  auto found = model.functions.find({node.domain, node.op, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

inline bool isIf(const Node &node) { return node.domain.empty() && node.op == "If"; }

inline std::string labelOf(const Node &node) {
  return "'" + (!node.name.empty() || node.outputs.empty() ? node.name : node.outputs[0]) + "'";
}

inline std::vector<const Graph *> branchesOf(const Node &node) {
  std::vector<const Graph *> branches;
  for (const auto &[name, attribute] : node.attributes)
    if (const auto *branch = std::get_if<std::shared_ptr<const Graph>>(&attribute))
      branches.push_back(branch->get());
  return branches;
}

/// With those that its branches use.
inline void addNamesUsedBy(const Node &node, std::vector<std::string> &names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const Graph *branch : branchesOf(node)) {
    for (const Node &inner : branch->nodes)
      addNamesUsedBy(inner, names);
    for (const Port &output : branch->outputs)
      names.push_back(output.name);
  }
}

} // namespace mpk::onnx

#endif
