#include "runtime/api/Calls.h"
#include "runtime/api/Handles.h"

#include <algorithm>
#include <cmath>

namespace mpk::api {
namespace {

double logProbability(std::span<const float> logits, int32_t token) {
  double top = *std::ranges::max_element(logits);
  double total = 0;
  for (float logit : logits)
    total += std::exp(logit - top);
  return logits[token] - top - std::log(total);
}

void checkText(const Group &group, std::span<const int32_t> text, size_t first, size_t count) {
  const Program &program = group.leader().program();
  if (!program.choosesTokens())
    throw BadInput("the model was compiled for hidden states, so it has no logits to score with");
  if (std::ssize(text) > group.positions())
    throw BadInput("there are {} tokens, and the cache holds {}", text.size(), group.positions());
  if (first >= text.size() || count == 0 || count >= text.size() - first)
    throw BadInput("{} tokens after position {} cannot be scored in a text of {}", count, first,
                   text.size());
  for (int32_t token : text.subspan(first + 1, count))
    if (token < 0 || token >= program.logitsWidth())
      throw BadInput("token id {} has no logit; the model has {}", token, program.logitsWidth());
}

} // namespace

extern "C" mpk_status mpk_model_score(mpk_model *model, const int32_t *tokens, size_t length,
                                      size_t first, size_t count, double *logprobs) {
  return guarded([&] {
    BoundModel &bound = *required(model, "model").state;
    bound.requireDecoder();
    if (!bound.program().choosesTokens())
      throw BadInput("the model was compiled for hidden states, so it has no logits to score");
    for (const BoundModel *rank : bound.ranks()) {
      rank->requireFree();
      if (!rank->ownsCache)
        throw BadInput("scoring needs a cache that the model owns");
    }
    Group group = bound.group();
    std::span<const int32_t> text = listOf(tokens, length, "tokens");
    checkText(group, text, first, count);
    required(logprobs, "logprobs");
    for (Instance *instance : group.ranks())
      instance->limitSequence(std::ssize(text));
    size_t width = bound.program().logitsWidth();
    // Every row is an output, and one step's logits are held at a time.
    size_t chunk = bound.program().options.maxRows;
    std::vector<float> logits;
    for (size_t row = 0; row < count; ++row) {
      if (row % chunk == 0)
        logits = group.score(text.subspan(first + row, std::min(chunk, count - row)),
                             int64_t(first + row), chunk, StepKind::Prompt);
      logprobs[row] = logProbability(std::span(logits).subspan(row % chunk * width, width),
                                     text[first + row + 1]);
      if (!std::isfinite(logprobs[row]))
        throw Failure("{}", describeNotFinite(bound.program(), int64_t(first + row)));
    }
  });
}

} // namespace mpk::api
