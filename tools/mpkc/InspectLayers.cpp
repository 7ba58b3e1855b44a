#include "tools/mpkc/InspectLayers.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::cli {
namespace {

/// It keeps the search linear in the operators.
constexpr int64_t kLongestBlock = 256;

/// The first part of a name such as `model.layers.7.mlp` or `/layer.7/Add` that is a number.
std::optional<std::string_view> numberIn(std::string_view name) {
  for (size_t begin = 0; begin < name.size();) {
    std::string_view part = name.substr(begin, name.find_first_of("./", begin) - begin);
    if (!part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos)
      return part;
    begin += part.size() + 1;
  }
  return std::nullopt;
}

Layers withoutLayers(const Plan &plan) {
  Layers layers;
  for (const Operator &op : plan.operators)
    layers.roles.push_back(op.name);
  return layers;
}

/// An operator without a number belongs to the layer before it, unless no other follows.
std::optional<Layers> findByName(const Plan &plan) {
  Layers layers = withoutLayers(plan);
  int64_t numbered = 0;
  for (int64_t index = 0; index < std::ssize(plan.operators); ++index) {
    const std::string &name = plan.operators[index].name;
    std::optional<std::string_view> number = numberIn(name);
    if (!number)
      continue;
    ++numbered;
    layers.roles[index].replace(number->data() - name.data(), number->size(), "*");
    if (!layers.all.empty())
      layers.all.back().operators.end = index;
    if (std::string title = fmt::format("Layer {}", *number);
        layers.all.empty() || layers.all.back().title != title)
      layers.all.push_back({title, {index, index}});
    layers.all.back().operators.end = index + 1;
  }
  // Some exporters number every node, and others only a few.
  if (2 * numbered <= std::ssize(plan.operators) || numbered < 2 * std::ssize(layers.all))
    return std::nullopt;
  return layers;
}

/// Operators of one kind, on operands of the same shapes, have the same number.
std::vector<size_t> formsOf(const Program &program, const Plan &plan) {
  std::map<std::pair<std::string, std::vector<Shape>>, size_t> known;
  std::vector<size_t> forms;
  for (const Operator &op : plan.operators) {
    std::vector<Shape> shapes;
    shapes.reserve(op.operands.size());
    for (const auto &[role, buffer] : op.operands)
      shapes.push_back(program.buffers[buffer].boundShape());
    std::ranges::sort(shapes);
    forms.push_back(known.try_emplace({op.kind, shapes}, known.size()).first->second);
  }
  return forms;
}

/// The block whose repeats cover most operators, if that is over half of them.
std::optional<Layers> findByRepetition(const Program &program, const Plan &plan) {
  std::vector<size_t> forms = formsOf(program, plan);
  int64_t count = std::ssize(forms);
  Range covered;
  int64_t length = 0;
  for (int64_t period = 2; period <= kLongestBlock; ++period)
    for (int64_t begin = 0, end = period; end < count; ++end) {
      if (forms[end] != forms[end - period])
        begin = end - period + 1;
      if (int64_t repeats = (end + 1 - begin) / period;
          repeats > 1 && repeats * period > covered.size()) {
        covered = {begin, begin + repeats * period};
        length = period;
      }
    }
  if (2 * covered.size() <= count)
    return std::nullopt;
  Layers layers = withoutLayers(plan);
  for (int64_t begin = covered.begin; begin < covered.end; begin += length) {
    layers.all.push_back({fmt::format("Block {}", layers.all.size()), {begin, begin + length}});
    for (int64_t place = 0; place < length; ++place)
      layers.roles[begin + place] = plan.operators[covered.begin + place].name + " and its like";
  }
  return layers;
}

} // namespace

Layers findLayers(const Program &program, const Plan &plan) {
  std::optional<Layers> found = findByName(plan);
  if (!found)
    found = findByRepetition(program, plan);
  int64_t count = std::ssize(plan.operators);
  if (!found)
    return {{{"All", {0, count}}}, withoutLayers(plan).roles};
  std::vector<Layers::Layer> &all = found->all;
  if (int64_t first = all.front().operators.begin; first > 0)
    all.insert(all.begin(), {"Start", {0, first}});
  if (int64_t last = all.back().operators.end; last < count)
    all.push_back({"End", {last, count}});
  return *found;
}

} // namespace mpk::cli
