#include "compiler/onnx/Inputs.h"

#include "runtime/formula/Text.h"
#include "support/Json.h"

#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace mpk::onnx {
namespace {

/// An axis without a name is called after its input.
std::string nameOf(const Port &port, size_t axis) {
  const auto &name = std::get<std::string>((*port.shape)[axis]);
  return name.empty() ? fmt::format("{}.{}", port.name, axis) : name;
}

std::string describeDeclared(const Port &port) {
  std::vector<std::string> extents;
  for (const Dimension &dimension : *port.shape)
    extents.push_back(dimension.index() == 0 ? fmt::to_string(std::get<0>(dimension))
                                             : nameOf(port, extents.size()));
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

class Dimensions {
public:
  Dimensions(const Source &source, const Bindings &bindings) {
    std::set<std::string> declared;
    for (const Port &port : source.model.graph.inputs)
      for (size_t axis = 0; port.shape && axis < port.shape->size(); ++axis)
        if (axis == formula::kMaxRank)
          throw BadInput("the input '{}' has rank {}; the limit is {}", port.name,
                         port.shape->size(), formula::kMaxRank);
        else if ((*port.shape)[axis].index() == 1)
          declared.insert(nameOf(port, axis));
    for (const auto &[name, extent] : bindings.dimensions) {
      if (!declared.contains(name))
        throw BadInput("--shape names '{}', which no input has; {}", name,
                       declared.empty() ? "all their dimensions are fixed"
                                        : fmt::format("they have {}", fmt::join(declared, ", ")));
      known[name] = {extent, "--shape"};
    }
  }

  void learn(const Port &port, const Shape &shape) {
    if (!port.shape)
      return;
    bool fits = port.shape->size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      if (const auto *fixed = std::get_if<int64_t>(&(*port.shape)[axis])) {
        fits = *fixed == shape[axis];
        continue;
      }
      std::string name = nameOf(port, axis);
      auto [extent, witness] =
          known.try_emplace(name, shape[axis], "'" + port.name + "'").first->second;
      if (extent != shape[axis])
        throw BadInput("the input '{}' has {} = {}, and {} has {}", port.name, name, shape[axis],
                       witness, extent);
    }
    if (!fits)
      throw BadInput("the input '{}' has the shape {}; expected {}", port.name, describe(shape),
                     describeDeclared(port));
  }

  /// What stays open is added to `missing`.
  Shape resolve(const Port &port, std::vector<std::string> &missing) const {
    if (!port.shape)
      throw BadInput("the input '{0}' has no declared shape; give it with --input {0}=FILE.npy",
                     port.name);
    Shape shape;
    for (const Dimension &dimension : *port.shape) {
      std::optional<int64_t> extent =
          dimension.index() == 0 ? std::get<0>(dimension) : evaluate(nameOf(port, shape.size()));
      if (!extent && std::ranges::count(missing, nameOf(port, shape.size())) == 0)
        missing.push_back(nameOf(port, shape.size()));
      shape.push_back(extent.value_or(1));
    }
    return shape;
  }

private:
  /// A name, or arithmetic on names such as `past + 1`.
  std::optional<int64_t> evaluate(const std::string &text) const {
    if (auto found = known.find(text); found != known.end())
      return found->second.first;
    std::string definitions;
    for (const auto &[name, entry] : known)
      if (std::ranges::all_of(
              name, [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; }))
        definitions += fmt::format("{} = {};", name, entry.first);
    std::string arithmetic = text;
    for (size_t at = 0; (at = arithmetic.find("//", at)) != std::string::npos;)
      arithmetic.erase(at, 1);
    try {
      formula::Pool pool;
      Expr value = formula::parseFormula(pool, definitions + arithmetic, {}, 0, {});
      return value->type == ElementType::I64 && value.is(Op::Constant)
                 ? std::optional(value->value.integer)
                 : std::nullopt;
    } catch (const BadInput &) {
      return std::nullopt;
    }
  }

  /// Each with what gave it.
  std::map<std::string, std::pair<int64_t, std::string>> known;
};

const Port &findInput(const Source &source, const std::string &name) {
  const std::vector<Port> &inputs = source.model.graph.inputs;
  if (auto found = std::ranges::find(inputs, name, &Port::name); found != inputs.end())
    return *found;
  std::vector<std::string> names;
  for (const Port &port : requiredInputs(source))
    names.push_back(port.name);
  throw BadInput("there is no input '{}'; the inputs are {}", name, fmt::join(names, ", "));
}

} // namespace

std::vector<Port> requiredInputs(const Source &source) {
  std::vector<Port> inputs = source.model.graph.inputs;
  std::erase_if(inputs, [&](const Port &port) {
    return source.model.graph.initializers.contains(port.name);
  });
  return inputs;
}

bool hasOpenDimensions(const Source &source) {
  return std::ranges::any_of(requiredInputs(source), [](const Port &port) {
    return !port.shape || std::ranges::any_of(
                              *port.shape, [](const Dimension &each) { return each.index() == 1; });
  });
}

std::map<std::string, Value> bindInputs(Builder &builder, const Source &source,
                                        const Bindings &bindings) {
  try {
    Dimensions dimensions(source, bindings);
    for (const auto &[name, shape] : bindings.shapes)
      dimensions.learn(findInput(source, name), shape);
    for (const auto &[name, array] : bindings.constants)
      dimensions.learn(findInput(source, name), array.shape);

    std::map<std::string, Value> values;
    std::vector<std::string> missing;
    for (const Port &port : source.model.graph.inputs) {
      builder.name = port.name;
      if (values.contains(port.name))
        throw BadInput("two inputs are named '{}'", port.name);
      if (auto constant = bindings.constants.find(port.name); constant != bindings.constants.end())
        values[port.name] = builder.literal(port.type.value(), constant->second.shape,
                                            asInput(constant->second, port.name, *port.type).bytes);
      else if (bindings.shapes.contains(port.name))
        values[port.name] =
            builder.input(port.name, port.type.value(), bindings.shapes.at(port.name));
      else if (!source.model.graph.initializers.contains(port.name))
        values[port.name] =
            builder.input(port.name, port.type.value(), dimensions.resolve(port, missing));
    }
    if (!missing.empty())
      throw BadInput("nothing fixes {}; give {}--shape {}=N", fmt::join(missing, ", "),
                     bindings.shapes.empty() ? "" : "every --input, or ",
                     fmt::join(missing, "=N --shape "));
    return values;
  } catch (const BadInput &error) {
    throw BadInput("{}: {}", source.origin, error.what());
  }
}

} // namespace mpk::onnx
