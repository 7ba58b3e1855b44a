#include "compiler/decoder/Caches.h"

#include <algorithm>

namespace mpk::decoder {
namespace {

using namespace formula;

/// The numbers in a name and its last word for keys or values: "0 k" for `past_key_values.0.key`.
std::string labelOf(std::string name) {
  for (char &letter : name)
    letter = char(std::tolower(static_cast<unsigned char>(letter)));
  if (size_t both = name.find("key_value"); both != std::string::npos)
    name.replace(both, 9, "cache");
  std::string numbers, kind;
  auto classOf = [](unsigned char letter) {
    return std::isdigit(letter) ? 1 : std::isalpha(letter) ? 2 : 0;
  };
  for (size_t begin = 0, end = 0; begin < name.size(); begin = end) {
    while (end < name.size() && classOf(name[end]) == classOf(name[begin]))
      ++end;
    std::string word = name.substr(begin, end - begin);
    if (classOf(word[0]) == 1)
      numbers += word + " ";
    else if (word == "k" || word == "v" || word.starts_with("key") || word.starts_with("value"))
      kind = word[0];
  }
  return numbers + kind;
}

} // namespace

Caches::Caches(Probe &probe) : probe(probe) {
  std::multimap<std::string, size_t> byLabel;
  for (size_t output = 0; output < probe.outputs.size(); ++output)
    if (probe.outputs[output].rank() == 4)
      byLabel.emplace(labelOf(probe.nameOfOutput(output)), output);
  hasPresents = !byLabel.empty();
  for (const std::string &past : probe.roles.pasts) {
    std::string label = labelOf(past);
    if (byLabel.count(label) != 1) {
      namedPresents.clear();
      return;
    }
    namedPresents[past] = byLabel.extract(label).mapped();
  }
}

/// Between reals only, since a cast through integers is more than rounding.
Expr Caches::uncast(Expr value) const {
  value = probe.flat(value);
  while (value.is(Op::Cast) && isReal(value->type) && isReal(value[0]->type))
    value = value[0];
  return value;
}

std::vector<size_t> Caches::outputsEqualTo(const Heads &heads) const {
  Expr past = probe.lengths.past;
  Exprs parts = {probe.row + past};
  if (!past.isConstant(0))
    parts.push_back(probe.indexFor("older", probe.lengths.extentFor(past)));
  std::vector<size_t> equal;
  for (size_t output = 0; output < probe.outputs.size(); ++output) {
    const onnx::Value &present = probe.outputs[output];
    auto agrees = [&](Expr place) {
      return uncast(present({like(place, 0), heads.head, place, heads.dimension})) ==
             uncast(substitute(heads.value, {{heads.position, place}}));
    };
    // The older rows come first, as they are the quicker to tell apart.
    if (present.shape == Shape{1, heads.count, probe.total, heads.dimension->extent} &&
        std::all_of(parts.rbegin(), parts.rend(), agrees))
      equal.push_back(output);
  }
  return equal;
}

std::string Caches::add(const Heads &heads) {
  if (probe.roles.pasts.empty())
    return {};
  std::string past;
  if (!probe.lengths.past.isConstant(0)) {
    Expr older = probe.indexFor("older", probe.lengths.extentFor(probe.lengths.past));
    Expr cached = uncast(substitute(heads.value, {{heads.position, older}}));
    if (!cached.is(Op::Load) || probe.tensorOf(cached).source != Tensor::Source::Input ||
        cached->operands != Exprs{like(older, 0), heads.head, older, heads.dimension})
      return "does not put its new keys and values after those of an input, with consecutive "
             "query heads sharing each";
    past = pasts.emplace_back(probe.tensorOf(cached).name);
  }
  if (!hasPresents)
    return {};
  std::vector<size_t> equal = outputsEqualTo(heads);
  if (equal.empty())
    return "has a past that no output passes on unchanged, with the new rows after it";
  presents.push_back(probe.nameOfOutput(equal.front()));
  if (past.empty())
    return {};
  if (continuations.try_emplace(past, equal).first->second != equal)
    return fmt::format("continues '{}' with other rows than another attention does", past);
  if (auto named = namedPresents.find(past);
      named != namedPresents.end() && std::ranges::count(equal, named->second) == 0)
    return fmt::format("passes '{}' on as '{}', though the next call gets it from '{}'", past,
                       presents.back(), probe.nameOfOutput(named->second));
  return {};
}

} // namespace mpk::decoder
