#include "compiler/json/JsonNetwork.h"

#include "compiler/json/JsonFields.h"
#include "runtime/formula/Text.h"

#include <cmath>
#include <fmt/format.h>
#include <set>

namespace mpk {
namespace {

using namespace formula;

std::string valuesOf(const Tensor &literal) {
  std::vector<std::string> values;
  for (int64_t i = 0; i < literal.volume(); ++i) {
    Scalar value = loadScalar(literal.type, literal.contents, i);
    std::string text = toString(value, literal.type);
    values.push_back(isReal(literal.type) && !std::isfinite(value.real()) ? quoteJson(text) : text);
  }
  return fmt::format("[{}]", fmt::join(values, ", "));
}

std::string listOf(const std::vector<std::string> &entries) {
  return entries.empty() ? "[]" : fmt::format("[\n    {}\n  ]", fmt::join(entries, ",\n    "));
}

class NetworkWriter {
public:
  explicit NetworkWriter(const TensorGraph &tensors) : tensors(tensors), names(tensors.size()) {}

  std::string write() {
    std::vector<bool> isLive = tensors.findLive();
    for (uint32_t tensor = 0; tensor < tensors.size(); ++tensor)
      if (isBound(tensor))
        taken.insert(tensors[tensor].name);
    for (uint32_t tensor = 0; tensor < tensors.size(); ++tensor)
      if (tensors[tensor].source == Tensor::Source::Input ||
          (isLive[tensor] && tensors[tensor].formula))
        nameOf(tensor);
    std::vector<std::string> outputs;
    outputs.reserve(tensors.outputs.size());
    for (const auto &[name, tensor] : tensors.outputs)
      outputs.push_back(nameOf(tensor) == quoteJson(name)
                            ? quoteJson(name)
                            : writeObject({{"name", quoteJson(name)}, {"tensor", nameOf(tensor)}}));
    using enum Tensor::Source;
    return fmt::format(R"({{
  "format": "mpk.graph",
  "version": 2,
  "inputs": {},
  "weights": {},
  "constants": {},
  "nodes": {},
  "outputs": {}
}}
)",
                       listOf(entries[Input]), listOf(entries[Weight]), listOf(entries[Literal]),
                       listOf(entries[Formula]), listOf(outputs));
  }

private:
  bool isBound(uint32_t tensor) const {
    return tensors[tensor].source == Tensor::Source::Input ||
           tensors[tensor].source == Tensor::Source::Weight;
  }

  /// Quoted. The tensor is written at its first use.
  const std::string &nameOf(uint32_t index) {
    if (!names[index].empty())
      return names[index];
    const Tensor &tensor = tensors[index];
    std::string name = tensor.name;
    while (!isBound(index) && !taken.insert(name).second)
      name = fmt::format("{}~{}", tensor.name, ++copies);
    Fields fields = declarationOf(tensor);
    fields.front().second = quoteJson(name);
    if (tensor.source == Tensor::Source::Literal)
      fields.emplace_back("values", valuesOf(tensor));
    if (tensor.formula) {
      std::vector<uint32_t> operands = tensorsOf(tensor.formula);
      std::vector<std::string> inputs;
      inputs.reserve(operands.size());
      for (uint32_t operand : operands)
        inputs.push_back(nameOf(operand));
      fields.insert(fields.begin() + 1, {{"op", R"("formula")"},
                                         {"inputs", fmt::format("[{}]", fmt::join(inputs, ", "))}});
      fields.emplace_back("formula", quoteJson(toText(tensor.formula, operands)));
    }
    entries[tensor.source].push_back(writeObject(fields));
    return names[index] = quoteJson(name);
  }

  const TensorGraph &tensors;
  std::vector<std::string> names;
  std::set<std::string> taken;
  int copies = 0;
  std::map<Tensor::Source, std::vector<std::string>> entries;
};

} // namespace

std::string writeJsonNetwork(const TensorGraph &tensors) { return NetworkWriter(tensors).write(); }

} // namespace mpk
