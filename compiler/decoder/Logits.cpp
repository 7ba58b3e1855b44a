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

/// Empty if it has none. A name that says so allows a padded or cut head, and a log-softmax.
std::string faultOf(Probe &probe, const Logits &logits, int64_t tokens) {
  bool isNamed = mentions(probe.nameOfOutput(logits.output), "logits");
  int64_t width = logits.vocabulary;
  if (isNamed ? 2 * width <= tokens : width != tokens)
    return fmt::format("has {} columns for an embedding of {} tokens", width, tokens);
  Exprs loads = probe.dataLoadsOf(logits.value);
  size_t overRow =
      std::erase_if(loads, [&](Expr load) { return !load.dependsOn(probe.column(width)); });
  if (loads.empty() || !std::ranges::all_of(loads, [&](Expr load) {
        return matchLinear(probe, load, width).has_value();
      }))
    return "does not come from a head, which is a product with a matrix";
  return overRow != 0 && !isNamed ? "is normalised, as probabilities are" : "";
}

} // namespace

Logits findLogits(Probe &probe) {
  // The outputs whose names fit best.
  std::vector<size_t> candidates;
  for (int best = 0; size_t output : std::views::iota(size_t(0), probe.outputs.size())) {
    std::string name = probe.nameOfOutput(output);
    int fit = int(name == "logits") + int(mentions(name, "logits"));
    if (fit > best)
      candidates.clear();
    best = std::max(best, fit);
    if (fit == best && (fit != 0 || hasRows(probe, probe.outputs[output])))
      candidates.push_back(output);
  }
  if (candidates.empty())
    throw BadInput("no output has a row of logits for each token");

  int64_t tokens = countTokens(probe);
  std::optional<Logits> found;
  std::string reasons;
  for (size_t output : candidates) {
    if (!hasRows(probe, probe.outputs[output])) {
      reasons +=
          fmt::format("; '{}' has the shape {}, and not a row of reals for each token",
                      probe.nameOfOutput(output),
                      probe.lengths.spellStandIns(onnx::describe(probe.outputs[output].shape)));
      continue;
    }
    int64_t width = probe.outputs[output].shape[2];
    Expr element = probe.outputs[output]({probe.pool().integer(0), probe.row, probe.column(width)});
    Logits logits{output, probe.flat(element), width};
    if (std::string fault = faultOf(probe, logits, tokens); !fault.empty())
      reasons += fmt::format("; '{}' {}", probe.nameOfOutput(output), fault);
    else if (found && found->value != logits.value)
      throw BadInput("both '{}' and '{}' could be its logits; name one of them 'logits'",
                     probe.nameOfOutput(found->output), probe.nameOfOutput(output));
    else
      found = logits;
  }
  if (!found)
    throw BadInput("no output is the logits of a language model's head{}", reasons);
  return *found;
}

} // namespace mpk::decoder
