#include "runtime/host/Request.h"

#include "runtime/host/Faults.h"
#include "support/Error.h"

#include <cmath>

namespace mpk {

void Request::check(const Program &program) const {
  int64_t context = program.options.maxContext;
  if (program.options.hiddenStates)
    throw BadInput("the model was compiled for hidden states, so it chooses no tokens");
  if (std::ssize(prompt) <= cachedTokens)
    throw BadInput("the prompt is empty; it needs at least one token");
  if (maxTokens < 1)
    throw BadInput("--max-tokens is {}; expected at least 1", maxTokens);
  if (maxTokens > context - std::ssize(prompt))
    throw BadInput("a prompt of {} tokens and {} new ones do not fit the context of {}; ask for "
                   "fewer, or shorten the prompt",
                   prompt.size(), maxTokens, context);
  checkTokenIds(program, prompt);
  if (std::ssize(stopTokens) > kMostStopTokens)
    throw BadInput("there are {} stop tokens; expected at most {}", stopTokens.size(),
                   kMostStopTokens);
  checkSampling(sampling);
}

void checkSampling(const device::Sampling &sampling) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0)
    throw BadInput("--temperature is {}; expected a finite number from 0", sampling.temperature);
  if (std::isnan(sampling.topP) || sampling.topP < 0 || sampling.topP > 1)
    throw BadInput("--top-p is {}; expected 0 to 1", sampling.topP);
  if (sampling.topK < 0)
    throw BadInput("--top-k is {}; expected a whole number from 0", sampling.topK);
}

std::string describeNotFinite(const Program &program, int64_t position) {
  return describeNotFinite(program, fmt::format("at position {}", position));
}

} // namespace mpk
