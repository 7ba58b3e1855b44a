// The sampler against the exact distribution, on logits that the test chooses.

#include "test/compiler/api/ApiRig.h"

#include <algorithm>
#include <cmath>
#include <gmock/gmock.h>
#include <numeric>
#include <random>
#include <set>

namespace mpk::test {
namespace {

/// Three parts, the last of them short.
constexpr int64_t kVocabulary = 1301;
constexpr int64_t kRows = 64;
constexpr std::string_view kGraph = R"({
  "format": "mpk.graph", "version": 1, "context_length": 65536,
  "weights": [{"name": "table", "dtype": "f32", "shape": [1301, 1301]}],
  "nodes": [
    {"name": "ids", "op": "tokens"},
    {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"}],
  "outputs": {"logits": "x"}})";

const mpkc::Module &lookup() {
  static const mpkc::Module module = [] {
    mpk_compile_options options{};
    options.source = kGraph.data();
    options.source_size = kGraph.size();
    options.target = "h100";
    options.workers = 3;
    options.page_size = 65536;
    options.cache_bytes = -1;
    return mpkc::Module::compile(options);
  }();
  return module;
}

/// A model whose logits are the same at every position.
class Source {
public:
  Source(const std::vector<float> &logits, bool isChecked)
      : logits(logits), model(bind(this->logits, isChecked)) {}

  /// Row i is at position `first + i`.
  std::vector<int64_t> draw(const std::vector<mpk_sampling> &samplings, int64_t first) const {
    Batch batch(65536, 1, kVocabulary);
    batch.add(std::vector<int32_t>(samplings.size()), first, std::vector{0});
    mpk_step step = batch.step();
    step.sampling = samplings.data();
    model.step(step);
    model.wait();
    return batch.chosen;
  }

  const mpkc::Model &bound() const { return model; }

private:
  static mpkc::Model bind(const std::vector<float> &row, bool isChecked) {
    mpk_tensor table = tensorOf(row, {kVocabulary, kVocabulary}, "table");
    table.strides[1] = 1;
    mpk_model_options options{};
    options.weights = &table;
    options.weight_count = 1;
    return {virtualGpu(isChecked), lookup(), options};
  }

  std::vector<float> logits;
  mpkc::Model model;
};

/// In steps of a quarter, so that many are equal.
std::vector<float> someLogits(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal(-20, 2);
  std::vector<float> logits(kVocabulary);
  std::ranges::generate(logits, [&] { return std::round(4 * normal(random)) / 4; });
  logits[17] = -INFINITY;
  logits.back() = std::ranges::max(logits);
  return logits;
}

/// Tokens and their probabilities, the likeliest first.
std::vector<std::pair<int64_t, double>> exactly(const std::vector<float> &logits,
                                                const mpk_sampling &sampling) {
  std::vector<std::pair<int64_t, double>> kept;
  kept.reserve(logits.size());
  for (int64_t token = 0; token < std::ssize(logits); ++token)
    kept.emplace_back(token, std::exp(double(logits[token]) / sampling.temperature));
  std::ranges::sort(kept, {}, [](auto entry) { return std::pair(-entry.second, entry.first); });
  auto normalise = [&] {
    double total = 0;
    for (auto [token, mass] : kept)
      total += mass;
    for (auto &[token, mass] : kept)
      mass /= total;
  };
  if (sampling.top_k != 0)
    kept.resize(std::min<size_t>(sampling.top_k, kept.size()));
  normalise();
  size_t count = 0;
  for (double above = 0; count < kept.size() && kept[count].second > 0 &&
                         (sampling.top_p == 0 || above < sampling.top_p);)
    above += kept[count++].second;
  kept.resize(count);
  normalise();
  return kept;
}

/// Pearson's statistic, in standard deviations by Wilson and Hilferty's transformation. Rare
/// tokens are pooled.
double surprise(const std::vector<std::pair<int64_t, double>> &exact,
                const std::vector<int64_t> &drawn) {
  double statistic = 0;
  double freedom = -1;
  double expected = 0;
  double seen = 0;
  double left = 1;
  auto draws = static_cast<double>(drawn.size());
  for (auto [token, probability] : exact) {
    expected += probability * draws;
    seen += static_cast<double>(std::ranges::count(drawn, token));
    left -= probability;
    if (token == exact.back().first || (expected >= 20 && left * draws >= 20)) {
      statistic += std::pow(std::exchange(seen, 0) - expected, 2) / expected;
      expected = 0;
      ++freedom;
    }
  }
  return (std::cbrt(statistic / freedom) - 1 + 2 / (9 * freedom)) / std::sqrt(2 / (9 * freedom));
}

void expectExactDistribution(mpk_sampling sampling, int64_t steps) {
  std::vector<float> logits = someLogits(sampling.seed);
  Source source(logits, /*isChecked=*/false);
  std::vector<int64_t> drawn;
  // Some draws differ only in their seed, and others only in their position.
  for (int64_t step = 0; step < steps; ++step) {
    sampling.seed += (step % 2) << (step % 60);
    std::ranges::copy(source.draw(std::vector(kRows, sampling), step % 2 == 0 ? kRows : 0),
                      std::back_inserter(drawn));
  }
  std::vector<std::pair<int64_t, double>> exact = exactly(logits, sampling);
  for (int64_t token : drawn)
    ASSERT_THAT(exact, testing::Contains(testing::Key(token)));
  if (exact.back().second * static_cast<double>(drawn.size()) > 15)
    EXPECT_THAT(drawn, testing::Contains(exact.back().first));
  EXPECT_LT(std::abs(surprise(exact, drawn)), 4);

  sampling.temperature *= 2;
  EXPECT_GT(surprise(exactly(logits, sampling), drawn), 4) << "the test has no power";
}

using Distribution = testing::TestWithParam<mpk_sampling>;
using FullDistribution = Distribution;

TEST_P(Distribution, IsExact) { expectExactDistribution(GetParam(), 24); }
TEST_P(FullDistribution, IsExact) { expectExactDistribution(GetParam(), 600); }

const mpk_sampling kSamplings[] = {
    {1, 0, 0, 1}, {0.5F, 1, 9, 2}, {1.5F, 0, 40, 3}, {0.8F, 0.6F, 0, 4}, {1, 0.9F, 25, 5}};

INSTANTIATE_TEST_SUITE_P(Some, Distribution, testing::ValuesIn(kSamplings));
INSTANTIATE_TEST_SUITE_P(Full, FullDistribution, testing::ValuesIn(kSamplings));

TEST(Sampler, NeverDrawsAMaskedToken) {
  std::vector<float> logits(kVocabulary, -INFINITY);
  logits[3] = logits[900] = 1;
  EXPECT_THAT(Source(logits, false).draw(std::vector<mpk_sampling>(16, {3e38F, 0, 0, 1}), 0),
              testing::AllOf(testing::Each(testing::AnyOf(3, 900)), testing::Contains(900)));
}

TEST(Sampler, AnEngineDrawsNewNumbersForEachTokenAndSeed) {
  constexpr int64_t kTokens = 16;
  Source source(std::vector<float>(kVocabulary), /*isChecked=*/false);
  mpkc::Engine engine(source.bound());
  int32_t prompt = 0;
  for (uint64_t seed : {1, 2})
    engine.submit({0, &prompt, 1, kTokens, nullptr, 0, {1, 0, 0, seed}, nullptr});
  std::set<int32_t> drawn;
  while (engine.info().open_requests != 0)
    for (const mpk_event &event : engine.poll())
      if (event.kind == MPK_TOKEN)
        drawn.insert(event.token);
  // All tokens are equally likely, so chance repeats few of them.
  EXPECT_GE(std::ssize(drawn), 2 * kTokens - 3);
}

TEST(KeptLogits, AreThereWhenTheirTokenComes) {
  constexpr int64_t kTokens = 20;
  std::vector<float> logits = someLogits(7);
  Source source(logits, /*isChecked=*/true);
  mpkc::Engine engine(source.bound());
  std::vector<float> kept(kTokens * kVocabulary);
  mpk_tensor tensor = tensorOf(kept, {kTokens, kVocabulary});
  int32_t prompt = 0;
  engine.submit({0, &prompt, 1, kTokens, nullptr, 0, {}, &tensor});
  for (int64_t row = 0; row < kTokens;)
    if (!engine.poll(0, 1).empty())
      ASSERT_EQ(kept[++row * kVocabulary - 1], logits.back());
}

TEST(Sampler, TheNarrowestChoicesAreGreedyAndARowDependsOnNoOther) {
  std::vector<float> logits = someLogits(6);
  int64_t greedy = std::ranges::max_element(logits) - logits.begin();
  logits.back() -= 0.25F;
  Source source(logits, /*isChecked=*/true);
  std::vector<mpk_sampling> samplings = {{0, 0.5F, 9, 1},     {3, 0, 1, 2},      {3, 1e-6F, 0, 3},
                                         {1e-38F, 0, 0, 4},   {2, 0.9F, 700, 5}, {1e30F, 0, 0, 6},
                                         {2, 0, INT64_MAX, 7}};
  std::vector<int64_t> together = source.draw(samplings, 0);
  EXPECT_THAT(std::span(together).first(4), testing::Each(greedy));
  for (int64_t row = 4; row < std::ssize(samplings); ++row)
    EXPECT_EQ(source.draw({samplings[row]}, row), std::vector{together[row]});
}

} // namespace

} // namespace mpk::test
