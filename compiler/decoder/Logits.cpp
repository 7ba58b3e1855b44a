#include "compiler/decoder/Logits.h"

#include "compiler/decoder/RowPatterns.h"

#include <algorithm>
#include <ranges>

namespace mpk::decoder {
namespace {

using namespace formula;

/// The rows of the first table that tokens index.
int64_t countTokens(Probe &probe) {
  const TensorGraph &tensors = probe.builder.tensors;
  for (uint32_t tensor = 0; tensor < tensors.size(); ++tensor)
    for (Expr checked :
         tensors[tensor].formula ? nodesOf(tensors[tensor].formula, Op::Checked) : Exprs())
      if (std::ranges::any_of(nodesOf(probe.flat(checked[0])),
                              [&](Expr node) { return probe.isTokens(node); }))
        return checked[1]->value.integer;
  throw BadInput("its input '{}' indexes no embedding", probe.roles.tokens);
}

bool hasRows(const Probe &probe, const onnx::Value &output) {
  return isReal(output.type) && output.rank() == 3 && output.shape[0] == 1 &&
         output.shape[1] == probe.rows && output.shape[2] != 0 &&
         !probe.lengths.varies(output.shape[2]);
}

/// An output with a row for each token.
struct Candidate {
  Logits logits;
  std::string name;
  /// The products with a matrix that it comes from. Empty unless it comes from those alone.
  std::set<int64_t> heads = {};
  bool isNormalised = false;

  int64_t width() const { return logits.vocabulary; }
  bool isNamed() const { return mentions(name, "logits"); }
};

Candidate candidateFor(Probe &probe, size_t output) {
  int64_t width = probe.outputs[output].shape[2];
  Expr column = probe.column(width);
  Expr value = probe.flat(probe.outputs[output]({probe.pool().integer(0), probe.row, column}));
  Candidate candidate{{output, value, width}, probe.nameOfOutput(output)};
  Exprs loads = probe.dataLoadsOf(value);
  candidate.isNormalised =
      std::erase_if(loads, [&](Expr load) { return !load.dependsOn(column); }) != 0;
  if (std::ranges::all_of(loads,
                          [&](Expr load) { return matchLinear(probe, load, width).has_value(); }))
    for (Expr load : loads)
      candidate.heads.insert(load->number);
  return candidate;
}

/// A head may score only some of the tokens, but a router and a classifier look the same. They
/// come beside a wider output, or in a graph without a cache.
bool mayBeCutHead(const Probe &probe, const Candidate &candidate, int64_t tokens) {
  auto isWider = [&](const onnx::Value &other) {
    return isReal(other.type) && (other.rank() == 2 || other.rank() == 3) &&
           !probe.lengths.varies(other.shape.back()) && other.shape.back() > candidate.width();
  };
  return (!probe.roles.pasts.empty() || 2 * candidate.width() > tokens) &&
         (candidate.name == "logits" || std::ranges::none_of(probe.outputs, isWider));
}

/// Empty if it has none. A name that says so allows a padded or cut head, and a log-softmax.
std::string faultOf(const Probe &probe, const Candidate &candidate, int64_t tokens) {
  int64_t width = candidate.width();
  if (width != tokens &&
      (!candidate.isNamed() || (width < tokens && !mayBeCutHead(probe, candidate, tokens))))
    return fmt::format("has {} columns for an embedding of {} tokens", width, tokens);
  if (candidate.heads.empty())
    return "does not come from a head, which is a product with a matrix";
  return candidate.isNormalised && !candidate.isNamed() ? "is normalised, as probabilities are"
                                                        : "";
}

/// Whether `other` could be meant as well as `best`, which has no fault.
bool rivals(const Candidate &other, const Candidate &best, int64_t tokens) {
  if (other.heads == best.heads)
    return other.logits.value != best.logits.value && other.isNamed() == best.isNamed() &&
           other.isNormalised == best.isNormalised;
  // A name that only mentions logits may be that of a draft's or a router's.
  return !other.heads.empty() && other.width() >= std::min(tokens, best.width()) &&
         (other.isNamed() || best.isNamed() || other.width() == tokens);
}

} // namespace

Logits findLogits(Probe &probe) {
  auto all = std::views::iota(size_t(0), probe.outputs.size());
  auto exact =
      std::ranges::find(all, "logits", [&](size_t each) { return probe.nameOfOutput(each); });
  std::vector<Candidate> candidates;
  std::string reasons;
  for (size_t output : all) {
    if (exact != all.end() && output != *exact)
      continue;
    if (hasRows(probe, probe.outputs[output]))
      candidates.push_back(candidateFor(probe, output));
    else if (mentions(probe.nameOfOutput(output), "logits"))
      reasons +=
          fmt::format("; '{}' has the shape {}, and not a row of reals for each token",
                      probe.nameOfOutput(output),
                      probe.lengths.spellStandIns(onnx::describe(probe.outputs[output].shape)));
  }
  if (candidates.empty() && reasons.empty())
    throw BadInput("no output has a row of logits for each token");

  int64_t tokens = countTokens(probe);
  auto rankOf = [](const Candidate &each) { return std::pair(each.isNamed(), !each.isNormalised); };
  const Candidate *best = nullptr;
  for (const Candidate &candidate : candidates)
    if (std::string fault = faultOf(probe, candidate, tokens); !fault.empty())
      reasons += fmt::format("; '{}' {}", candidate.name, fault);
    else if (!best || rankOf(candidate) > rankOf(*best))
      best = &candidate;
  if (!best)
    throw BadInput("no output is the logits of a language model's head{}", reasons);

  auto refuseBeside = [&](const std::string &other) {
    throw BadInput("both '{}' and '{}' could be its logits; name one of them 'logits'", best->name,
                   other);
  };
  for (const Candidate &other : candidates)
    if (rivals(other, *best, tokens))
      refuseBeside(other.name);
  // Such as the logits of the last token alone.
  for (size_t output : all)
    if (const onnx::Value &other = probe.outputs[output];
        !best->isNamed() && mentions(probe.nameOfOutput(output), "logits") &&
        !hasRows(probe, other) && other.rank() > 0 && other.shape.back() >= tokens)
      refuseBeside(probe.nameOfOutput(output));
  return best->logits;
}

} // namespace mpk::decoder
