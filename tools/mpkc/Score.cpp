#include "runtime/host/Constants.h"
#include "runtime/host/Engine.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Devices.h"
#include "tools/mpkc/Progress.h"
#include "tools/mpkc/Requests.h"
#include "tools/mpkc/Vocabulary.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

namespace mpk::cli {
namespace {

double logProbability(std::span<const float> logits, int32_t token) {
  double top = *std::ranges::max_element(logits);
  double total = 0;
  for (float logit : logits)
    total += std::exp(logit - top);
  return logits[token] - top - std::log(total);
}

/// One for each token after the first. A step at a time, so that few logits are held.
std::vector<double> logProbabilities(const Group &group, std::span<const int32_t> tokens,
                                     size_t chunk) {
  size_t width = group.leader().program().resultWidth();
  std::vector<double> values;
  std::atomic<size_t> done = 0;
  Progress progress("scoring",
                    [&] { return fmt::format("{} of {} tokens", done.load(), tokens.size()); });
  while (values.size() + 1 < tokens.size()) {
    size_t first = done = values.size();
    size_t rows = std::min(chunk, tokens.size() - 1 - first);
    std::vector<float> logits = group.score(tokens.subspan(first, rows), int64_t(first), rows);
    for (size_t row = 0; row < rows; ++row) {
      values.push_back(
          logProbability(std::span(logits).subspan(row * width, width), tokens[first + row + 1]));
      if (!std::isfinite(values.back()))
        throw Failure("{}", describeNotFinite(group.leader().program(), int64_t(first + row)));
    }
  }
  return values;
}

void printTable(std::span<const int32_t> tokens, std::span<const double> values,
                const std::optional<Tokenizer> &tokenizer) {
  for (size_t i = 0; i < tokens.size(); ++i)
    print(fmt::format(
        "{:>7} {:>10}{}\n", tokens[i], i == 0 ? "" : fmt::format("{:.4f}", values[i - 1]),
        tokenizer ? "  " + quoteJson(tokenizer->decode(tokens.subspan(i, 1), tokens.first(i)))
                  : ""));
}

} // namespace

int score(const Arguments &arguments) {
  Requests asked(arguments);
  DeviceChoice devices = DeviceChoice::of(arguments);
  ModelArguments asDecoder = arguments.model;
  asDecoder.form = ModelForm::Decoder;
  Model source(
      ModelFiles::locate(asDecoder,
                         {.weights = true, .tokenizer = asked.hasText() && !arguments.tokenizer}),
      asDecoder, [&] { return devices.defaultTarget(); });
  std::optional<Tokenizer> tokenizer = findTokenizer(arguments, source, asked.hasText());
  const Program &program = source.program();
  std::vector<std::vector<int32_t>> texts = asked.resolveTexts(tokenizer, program);
  int64_t chunk = EngineOptions{.prefillChunk = arguments.prefillChunk.value_or(0)}
                      .resolved(program.options)
                      .prefillChunk;
  checkWeights(program, source.weights());

  std::vector<Gpu> gpus = devices.pick(program);
  int64_t longest = std::ssize(std::ranges::max(texts, {}, &std::vector<int32_t>::size));
  std::optional<Progress> loading("loading weights");
  Group group(Devices(gpus), source.artifact(), &source.weights(), {.positions = longest});
  loading.reset();
  for (const std::vector<int32_t> &tokens : texts) {
    for (Instance *instance : group.ranks())
      instance->limitSequence(std::ssize(tokens));
    std::vector<double> values = logProbabilities(group, tokens, chunk);
    double total = std::accumulate(values.begin(), values.end(), 0.0);
    double perplexity = std::exp(-total / double(values.size()));
    if (arguments.json) {
      printJsonLine({{"tokens", tokens},
                     {"logprobs", values},
                     {"total_logprob", total},
                     {"perplexity", perplexity},
                     {"device", labelOf(gpus)}});
      continue;
    }
    printTable(tokens, values, tokenizer);
    print(fmt::format("perplexity {:.6g} over {} tokens, with a log-probability of {:.6g}\n",
                      perplexity, values.size(), total));
  }
  return 0;
}

} // namespace mpk::cli
