#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"
#include "tools/mpkc/Ranks.h"
#include "tools/mpkc/Requests.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <numeric>

namespace mpk::cli {
namespace {

/// One for each token after the first.
std::vector<double> logProbabilities(const mpkc::Model &model, std::span<const int32_t> tokens,
                                     size_t chunk) {
  std::vector<double> values(tokens.size() - 1);
  std::atomic<size_t> done = 0;
  Progress progress("scoring",
                    [&] { return fmt::format("{} of {} tokens", done.load(), tokens.size()); });
  for (size_t first = 0; first < values.size(); first += chunk) {
    done = first;
    mpkc::check(mpk_model_score(model.get(), tokens.data(), tokens.size(), first,
                                std::min(chunk, values.size() - first), &values[first]));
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
  checkDeviceOptions(arguments);
  Decoder decoder(arguments, asked.hasText(), /*needsStopTokens=*/false);
  std::vector<std::vector<int32_t>> texts = asked.resolveTexts(decoder);
  decoder.scheduled.checkEngine({});
  decoder.source.checkWeights();

  std::vector<mpkc::Device> devices = openDevices(arguments, decoder.scheduled);
  int64_t longest = std::ssize(std::ranges::max(texts, {}, &std::vector<int32_t>::size));
  std::vector<mpkc::Model> ranks = loadRanks(decoder.source, devices, longest, /*traces=*/false);
  for (const std::vector<int32_t> &tokens : texts) {
    std::vector<double> values = logProbabilities(ranks.front(), tokens, decoder.info.max_rows);
    double total = std::accumulate(values.begin(), values.end(), 0.0);
    double perplexity = std::exp(-total / double(values.size()));
    if (arguments.json) {
      printJsonLine({{"tokens", tokens},
                     {"logprobs", values},
                     {"total_logprob", total},
                     {"perplexity", perplexity},
                     {"device", labelOf(devices)}});
      continue;
    }
    printTable(tokens, values, decoder.tokenizer);
    print(fmt::format("perplexity {:.6g} over {} tokens, with a log-probability of {:.6g}\n",
                      perplexity, values.size(), total));
  }
  return 0;
}

} // namespace mpk::cli
