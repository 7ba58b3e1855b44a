#include "compiler/onnx/Expansion.h"

#include "compiler/onnx/Nodes.h"
#include "support/Error.h"

#include <algorithm>

namespace mpk::onnx {
namespace {

constexpr int kMaxDepth = 32;
constexpr int64_t kMaxEntries = 1 << 21;
constexpr int64_t kMaxBytes = 1 << 29;
constexpr size_t kMaxInputs = 1 << 12;

struct Size {
  /// Nodes, and their inputs, outputs and attributes.
  int64_t entries = 0;
  /// Of the names and the attributes' values.
  int64_t bytes = 0;
  /// Of calls and branches.
  int depth = 0;
};

int64_t bytesOf(const Attributes &attributes) {
  int64_t bytes = 0;
  for (const auto &[name, attribute] : attributes) {
    bytes += std::ssize(name) + std::visit(
                                    [](const auto &value) -> int64_t {
                                      if constexpr (requires { value.size(); })
                                        return value.size() * sizeof(value[0]);
                                      return sizeof(value);
                                    },
                                    attribute);
  }
  return bytes;
}

class Measurer {
public:
  Measurer(const Model &model, const std::string &origin) : model(model), origin(origin) {}

  Size measure(const Graph &graph, int depth) {
    Size size;
    for (const std::vector<Port> *ports : {&graph.inputs, &graph.outputs})
      for (const Port &port : *ports)
        add(size, {1, std::ssize(port.name)}, 0);
    add(size, {std::ssize(graph.initializers)}, 0);
    for (const Node &node : graph.nodes) {
      // The name of whatever a node makes starts with that of its first output.
      int64_t prefix = node.outputs.empty() ? 0 : std::ssize(node.outputs[0]);
      add(size, ownSizeOf(node), prefix);
      const Function *function = findFunction(model, node);
      std::vector<const Graph *> bodies = branchesOf(node);
      if (function) {
        refuseGraphArguments(node, *function);
        bodies = {&function->body};
        add(size, {std::ssize(function->defaults)}, 0);
        // Any attribute inside may be a copy of an argument.
        prefix += bytesOf(node.attributes) + bytesOf(function->defaults);
      }
      for (const Graph *body : bodies)
        add(size, sizeInside(node, *body, depth + 1), prefix + 1);
    }
    return size;
  }

private:
  Size ownSizeOf(const Node &node) const {
    if (node.inputs.size() > kMaxInputs)
      throw BadInput("{}: the node {} has {} inputs; the limit is {}", origin, labelOf(node),
                     node.inputs.size(), kMaxInputs);
    Size size{1 + std::ssize(node.attributes),
              std::ssize(node.name) + std::ssize(node.op) + bytesOf(node.attributes)};
    for (const std::vector<std::string> *names : {&node.inputs, &node.outputs})
      for (const std::string &name : *names)
        add(size, {1, std::ssize(name)}, 0);
    return size;
  }

  Size sizeInside(const Node &node, const Graph &body, int depth) {
    if (depth <= kMaxDepth && !known.contains(&body)) {
      Size size = measure(body, depth);
      known[&body] = {size.entries, size.bytes, size.depth + 1};
    }
    if (depth > kMaxDepth || depth + known[&body].depth - 1 > kMaxDepth)
      throw BadInput("{}: functions and branches nest more than {} deep, or in a cycle, at {} ({})",
                     origin, kMaxDepth, labelOf(node), node.op);
    return known[&body];
  }

  /// Each use of one would expand it again.
  void refuseGraphArguments(const Node &call, const Function &function) const {
    for (const Attributes *arguments : {&call.attributes, &function.defaults})
      for (const auto &[name, value] : *arguments)
        if (std::holds_alternative<std::shared_ptr<const Graph>>(value))
          throw BadInput("{}: the attribute '{}' of the function {} is a graph, which is not "
                         "supported; inline the function",
                         origin, name, call.op);
  }

  void add(Size &total, const Size &more, int64_t bytesPerEntry) const {
    total.entries += more.entries;
    total.bytes += more.bytes + more.entries * bytesPerEntry;
    total.depth = std::max(total.depth, more.depth);
    if (total.entries > kMaxEntries)
      throw BadInput("{}: with its functions expanded, it has more than {} nodes, inputs, outputs "
                     "and attributes",
                     origin, kMaxEntries);
    if (total.bytes > kMaxBytes)
      throw BadInput("{}: with its functions expanded, its names and attributes take more than {} "
                     "bytes",
                     origin, kMaxBytes);
  }

  const Model &model;
  const std::string &origin;
  std::map<const Graph *, Size> known;
};

} // namespace

void checkExpansion(const Model &model, const std::string &origin) {
  if (model.graph.inputs.size() > kMaxInputs)
    throw BadInput("{}: it has {} inputs; the limit is {}", origin, model.graph.inputs.size(),
                   kMaxInputs);
  Measurer(model, origin).measure(model.graph, 0);
}

} // namespace mpk::onnx
