#include "runtime/formats/OnnxDigest.h"

#include "runtime/formats/StoredValues.h"

#include <fmt/format.h>

namespace mpk::onnx {
namespace {

using mpk::digestOf;

/// The digest of each value of one graph, made from those of the values that it is computed from.
class Digests {
public:
  explicit Digests(const Digests *outer = nullptr) : outer(outer) {}

  std::string ofOutputs(const Graph &graph, const std::set<std::string> &bound = {}) {
    for (const Port &input : graph.inputs)
      values[input.name] = fmt::format("input {} {}", digestOf(input.name), input.typeName);
    for (const std::string &name : bound)
      values[name] = "weight " + digestOf(name);
    for (const auto &[name, tensor] : graph.initializers)
      if (!bound.contains(name))
        values[name] = digestOf(tensor);
    for (const Node &node : graph.nodes)
      if (node.op != "Constant" || node.outputs.size() != 1 || !bound.contains(node.outputs[0]))
        add(node);
    std::string all;
    for (const Port &output : graph.outputs)
      all += fmt::format("{}={};", digestOf(output.name), of(output.name));
    // A file whose nodes are out of order is still compiled. There, names must stand in.
    return digestOf(usesLaterValue ? all + everyNode : all);
  }

  std::string ofAttributes(const Attributes &attributes) {
    std::string all;
    for (const auto &[name, attribute] : attributes)
      all += fmt::format("{}:{}={};", digestOf(name), attribute.index(),
                         std::visit([&](const auto &held) { return text(held); }, attribute));
    return all;
  }

private:
  void add(const Node &node) {
    std::string call = fmt::format("{} {} {} {}", digestOf(node.domain), digestOf(node.op),
                                   digestOf(node.overload), ofAttributes(node.attributes));
    for (const std::string &input : node.inputs)
      call += of(input) + ",";
    call = digestOf(call);
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      values[node.outputs[index]] = fmt::format("{} {}/{}", call, index, node.outputs.size());
      everyNode += digestOf(node.outputs[index]) + call;
    }
  }

  std::string of(const std::string &name) const {
    if (name.empty())
      return "";
    if (auto found = values.find(name); found != values.end())
      return found->second;
    usesLaterValue |= !outer || !outer->knows(name);
    return outer ? outer->of(name) : "later " + digestOf(name);
  }

  bool knows(const std::string &name) const {
    return values.contains(name) || (outer && outer->knows(name));
  }

  static std::string text(Unreadable) { return ""; }
  static std::string text(int64_t number) { return fmt::to_string(number); }
  static std::string text(double number) { return fmt::format("{:a}", number); }
  static std::string text(const std::string &string) { return digestOf(string); }
  static std::string text(const StoredTensor &tensor) { return digestOf(tensor); }
  static std::string text(const Reference &reference) { return digestOf(reference.name); }
  template <typename T>
  static std::string text(const std::vector<T> &numbers) {
    std::string all;
    for (T number : numbers)
      all += text(number) + ",";
    return all;
  }
  std::string text(const std::shared_ptr<const Graph> &branch) const {
    return Digests(this).ofOutputs(*branch);
  }

  const Digests *outer;
  std::map<std::string, std::string> values;
  std::string everyNode;
  mutable bool usesLaterValue = false;
};

std::string textOf(const Opsets &opsets) {
  std::string all;
  for (const auto &[domain, version] : opsets)
    all += fmt::format("{}={};", digestOf(domain), version);
  return all;
}

} // namespace

std::string digestOf(const Model &model, const std::set<std::string> &bound) {
  std::string all = Digests().ofOutputs(model.graph, bound) + textOf(model.opsets);
  for (const auto &[key, function] : model.functions) {
    for (const std::string &part : key)
      all += mpk::digestOf(part);
    // Unlike a graph's, a function's inputs are given by position.
    for (const Port &input : function.body.inputs)
      all += mpk::digestOf(input.name);
    all += Digests().ofOutputs(function.body) + Digests().ofAttributes(function.defaults) +
           textOf(function.opsets);
  }
  return mpk::digestOf(all);
}

} // namespace mpk::onnx
