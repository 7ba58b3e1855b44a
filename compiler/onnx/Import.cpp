#include "compiler/onnx/Import.h"

#include "compiler/onnx/Nodes.h"
#include "compiler/onnx/Operators.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::onnx {
namespace {

/// Over all nodes. Each one's is bounded by the builder.
constexpr int64_t kMostFoldingWork = int64_t(1) << 26;

/// The main graph, a branch, or one call of a function.
class Scope {
public:
  struct Shared {
    Builder &builder;
    const Source &source;
  };

  Scope(Shared &shared, const Graph &graph, const Opsets &opsets)
      : shared(shared), builder(shared.builder), graph(graph), opsets(opsets) {}

  std::vector<std::optional<Value>> run() {
    for (size_t index : sortNodes())
      try {
        runNode(graph.nodes[index]);
      } catch (const BadInput &error) {
        throw BadInput("{}: {}", placeOf(index), error.what());
      }
    std::vector<std::optional<Value>> outputs;
    outputs.reserve(graph.outputs.size());
    for (const Port &port : graph.outputs)
      outputs.push_back(find(port.name, "the output"));
    return outputs;
  }

  /// An input of a function that its call leaves out has no value.
  std::map<std::string, std::optional<Value>> values;

private:
  std::string placeOf(size_t index) const {
    const Node &node = graph.nodes[index];
    return fmt::format("{}[{}] {} ({})", depth == 0 ? shared.source.nodesKey : "its node", index,
                       labelOf(node), node.op);
  }

  /// The listed order wherever that is a valid one.
  std::vector<size_t> sortNodes() const {
    std::map<std::string, size_t> makers;
    for (size_t index = 0; index < graph.nodes.size(); ++index)
      for (const std::string &name : graph.nodes[index].outputs)
        if (!name.empty() && (!makers.emplace(name, index).second || values.contains(name) ||
                              graph.initializers.contains(name)))
          throw BadInput("{}: '{}' already has a value", placeOf(index), name);

    enum class State { New, Open, Done };
    std::vector<State> states(graph.nodes.size());
    std::vector<size_t> order;
    std::vector<std::pair<size_t, std::vector<std::string>>> path;
    auto enter = [&](size_t index) {
      if (states[index] == State::Open)
        throw BadInput("{}: it is in a cycle: it needs its own result, through {}", placeOf(index),
                       placeOf(path.back().first));
      if (states[index] == State::Done)
        return;
      states[index] = State::Open;
      addNamesUsedBy(graph.nodes[index],
                     path.emplace_back(index, std::vector<std::string>()).second);
    };
    for (size_t first = 0; first < graph.nodes.size(); ++first)
      for (enter(first); !path.empty();) {
        auto &[index, needed] = path.back();
        if (needed.empty()) {
          states[index] = State::Done;
          order.push_back(index);
          path.pop_back();
          continue;
        }
        auto maker = makers.find(needed.back());
        needed.pop_back();
        if (maker != makers.end())
          enter(maker->second);
      }
    return order;
  }

  std::optional<Value> find(const std::string &name, std::string_view role = "its input") {
    if (name.empty())
      return std::nullopt;
    if (auto found = values.find(name); found != values.end())
      return found->second;
    auto weight = depth == 0 ? shared.source.weights.find(name) : shared.source.weights.end();
    auto initializer = graph.initializers.find(name);
    bool isWeight = weight != shared.source.weights.end();
    if (!isWeight && initializer == graph.initializers.end()) {
      if (outer)
        return outer->find(name, role);
      throw BadInput("{} '{}' is no input, weight, constant or result of a node", role, name);
    }
    const StoredTensor &stored = isWeight ? weight->second : initializer->second;
    if (!stored.type)
      throw BadInput("'{}' has the type {}, which is not supported", name, stored.typeName);
    builder.name = prefix + name;
    Value value = isWeight ? builder.weight(name, stored)
                           : builder.literal(*stored.type, stored.shape, stored.bytes);
    if (!isWeight)
      builder.tensors.rename(value.tensor, prefix + name);
    return values[name] = value;
  }

  /// With the references among its attributes resolved.
  Node resolved(Node node) const {
    for (auto attribute = node.attributes.begin(); attribute != node.attributes.end();) {
      const auto *reference = std::get_if<Reference>(&attribute->second);
      if (reference && !arguments.contains(reference->name)) {
        attribute = node.attributes.erase(attribute);
        continue;
      }
      if (reference)
        attribute->second = Attribute(arguments.at(reference->name));
      ++attribute;
    }
    return node;
  }

  Scope inner(const Graph &body, const Opsets &its, const Node &node) const {
    Scope scope(shared, body, its);
    scope.depth = depth + 1;
    scope.prefix = fmt::format("{}{}/", prefix, node.outputs[0]);
    return scope;
  }

  std::vector<std::optional<Value>> callFunction(const Function &function, const Node &node,
                                                 const std::vector<std::optional<Value>> &inputs) {
    if (inputs.size() > function.body.inputs.size())
      throw BadInput("expected at most {} inputs, found {}", function.body.inputs.size(),
                     inputs.size());
    Scope scope = inner(function.body, function.opsets, node);
    scope.arguments = node.attributes;
    scope.arguments.insert(function.defaults.begin(), function.defaults.end());
    for (size_t n = 0; n < function.body.inputs.size(); ++n)
      scope.values[function.body.inputs[n].name] = n < inputs.size() ? inputs[n] : std::nullopt;
    return scope.run();
  }

  /// The condition must follow from shapes and constants.
  std::vector<std::optional<Value>> takeBranch(Call &call, const Node &node) {
    call.ignore({"then_branch", "else_branch"});
    auto branch = call.find<std::shared_ptr<const Graph>>(call.constantInteger(0) ? "then_branch"
                                                                                  : "else_branch");
    if (!branch)
      throw BadInput("a branch is missing");
    Scope scope = inner(**branch, opsets, node);
    scope.outer = this;
    scope.arguments = arguments;
    return scope.run();
  }

  void runNode(const Node &written) {
    if (written.outputs.empty())
      throw BadInput("it has no outputs");
    if (depth == 0 && written.op == "Constant" &&
        shared.source.weights.contains(written.outputs[0]))
      return;
    Node node = resolved(written);
    std::vector<std::optional<Value>> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string &name : node.inputs)
      inputs.push_back(find(name));
    builder.name = prefix + node.outputs[0];
    uint32_t firstNew = builder.tensors.size();

    auto opset = opsets.find(node.domain);
    Call call(builder, node, opset == opsets.end() ? INT64_MAX : opset->second, inputs);
    if (const Function *function = findFunction(shared.source.model, node)) {
      call.results = callFunction(*function, node, inputs);
    } else if (isIf(node)) {
      call.results = takeBranch(call, node);
    } else {
      findOperator(node.domain, node.op)->apply(call);
      call.refuseLeftovers();
      if (builder.foldingWork() > kMostFoldingWork)
        throw BadInput(
            "the graph's shapes take too many steps to compute; store them as constants");
      for (uint32_t tensor = firstNew; tensor < builder.tensors.size(); ++tensor)
        if (Expr body = builder.tensors[tensor].formula;
            body && formula::tensorsOf(body).size() > formula::kMaxInputs)
          throw BadInput("it reads more than {} tensors at once", formula::kMaxInputs);
    }
    if (call.results.size() < node.outputs.size())
      throw BadInput("expected at most {} outputs, found {}", call.results.size(),
                     node.outputs.size());
    for (size_t n = 0; n < node.outputs.size(); ++n) {
      if (!call.wants(n))
        continue;
      values[node.outputs[n]] = call.results[n];
      if (call.results[n] && call.results[n]->tensor >= firstNew)
        builder.tensors.rename(call.results[n]->tensor, prefix + node.outputs[n]);
    }
  }

  Shared &shared;
  Builder &builder;
  const Graph &graph;
  const Opsets &opsets;
  /// Whose values a branch can see.
  Scope *outer = nullptr;
  /// The attributes of the function's call.
  Attributes arguments;
  std::string prefix;
  int depth = 0;
};

void replaceValues(Graph &graph, const WeightStore &replacements) {
  auto replace = [&](const std::string &name, StoredTensor &tensor) {
    if (const StoredTensor *other = replacements.find(name);
        other && other->type == tensor.type && other->shape == tensor.shape)
      tensor = *other;
  };
  for (auto &[name, tensor] : graph.initializers)
    replace(name, tensor);
  for (Node &node : graph.nodes)
    for (auto &[key, attribute] : node.attributes)
      if (auto *tensor = std::get_if<StoredTensor>(&attribute);
          tensor && node.op == "Constant" && node.outputs.size() == 1)
        replace(node.outputs[0], *tensor);
}

} // namespace

Source Source::ofFile(std::string_view bytes, const std::filesystem::path &path,
                      const WeightStore *replacements) {
  Source source{parseModel(bytes, path), {}, path.string()};
  if (replacements)
    replaceValues(source.model.graph, *replacements);
  source.weights = source.model.weights();
  std::erase_if(source.weights, [](const auto &entry) {
    const StoredTensor &tensor = entry.second;
    return !tensor.type ||
           volumeOf(tensor.shape) <= (isReal(*tensor.type) ? 1 : Builder::kMostFolded);
  });
  return source;
}

std::vector<Value> importGraph(Builder &builder, const Source &source,
                               const std::map<std::string, Value> &inputs) {
  try {
    builder.weightsRead = &source.weightsRead;
    Scope::Shared shared{builder, source};
    Scope scope(shared, source.model.graph, source.model.opsets);
    scope.values.insert(inputs.begin(), inputs.end());
    std::vector<Value> outputs;
    for (const std::optional<Value> &output : scope.run()) {
      if (!output)
        throw BadInput("output {} has no value", outputs.size());
      outputs.push_back(*output);
    }
    if (outputs.empty())
      throw BadInput("the graph has no outputs");
    return outputs;
  } catch (const BadInput &error) {
    throw BadInput("{}: {}", source.origin, error.what());
  }
}

void addOutputs(Builder &builder, const Source &source, const std::vector<Value> &values) {
  formula::TensorGraph &tensors = builder.tensors;
  std::set<std::string> names;
  for (size_t n = 0; n < values.size(); ++n) {
    const Value &value = values[n];
    const Port &port = source.model.graph.outputs[n];
    if (port.type && port.type != value.type)
      throw BadInput("{}: the output '{}' is declared as {}, and its node gives {}", source.origin,
                     port.name, toString(*port.type), toString(value.type));
    builder.name = source.outputNames.empty() ? port.name : source.outputNames[n];
    if (!names.insert(builder.name).second)
      continue;
    tensors.outputs.push_back(
        {builder.name,
         tensors[value.tensor].type == value.type
             ? value.tensor
             : tensors.define(builder.nextName(), value.shape,
                              cast(value.type, value(tensors.pool().axes(value.shape))))});
  }
}

} // namespace mpk::onnx
