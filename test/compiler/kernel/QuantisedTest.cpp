// Quantised products, against a float64 product of their dequantised weights.

#include "test/compiler/kernel/Evaluated.h"
#include "test/evaluator/RandomGraph.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace mpk {
namespace {

using quant::Code;
using test::Loads;

constexpr Code kCodes[] = {Code::Int4, Code::Int8, Code::Fp8};

std::string configOf(int hidden, int intermediate) {
  return fmt::format(R"({{"model_type": "llama", "dtype": "bfloat16", "hidden_size": {},
                          "intermediate_size": {}, "num_attention_heads": 2, "head_dim": 16,
                          "num_hidden_layers": 1, "vocab_size": 77, "tie_word_embeddings": true}})",
                     hidden, intermediate);
}

struct Case {
  Code code;
  const char *target;
  Loads loads;
  bool precise;
  int hidden;
  int intermediate;
};

using Quantised = testing::TestWithParam<Case>;

TEST_P(Quantised, MatchesItsDequantisedWeights) {
  const Case &given = GetParam();
  CompileOptions options = with(given.loads, {.target = findTarget(given.target),
                                              .workers = 3,
                                              .precise = given.precise,
                                              .quantize = given.code});
  std::string config = configOf(given.hidden, given.intermediate);
  ASSERT_EQ(
      test::loadsOf(test::lowered(JsonValue::parse(config, "config"), nullptr, options).program()),
      given.loads);
  test::expectRight(config, options, 41, 7);
}

// Rows of several blocks, slots and chunks, which end within a step.
INSTANTIATE_TEST_SUITE_P(Some, Quantised,
                         testing::Values(Case{Code::Int4, "h100", Loads::Ring, false, 4421, 70},
                                         Case{Code::Int4, "l4", Loads::Direct, true, 150, 2230},
                                         Case{Code::Int8, "a100", Loads::Ring, false, 72, 2101},
                                         Case{Code::Int8, "l4", Loads::Direct, true, 1100, 90},
                                         Case{Code::Fp8, "a100", Loads::Direct, true, 577, 1025}));
INSTANTIATE_TEST_SUITE_P(Full, Quantised,
                         testing::Values(Case{Code::Int4, "b200", Loads::Ring, false, 130, 4096},
                                         Case{Code::Int4, "l4", Loads::Direct, false, 2048, 128},
                                         Case{Code::Int8, "h100", Loads::Ring, false, 4096, 40},
                                         Case{Code::Fp8, "h100", Loads::Ring, false, 1089, 300}));

using RandomQuantised = testing::TestWithParam<int>;

TEST_P(RandomQuantised, GraphMatchesTheEvaluator) {
  uint64_t seed = GetParam();
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = test::makeRandomGraph(context, seed);
  CompileOptions options = test::randomOptions(seed);
  options.quantize = kCodes[seed / 2 % 3];
  test::expectRight(test::modelOf(*module), options, 30, std::min<int64_t>(options.maxRows, 5));
}

TEST_P(RandomQuantised, DeepMatrixMatchesTheEvaluator) {
  std::mt19937_64 random(GetParam());
  int sizes[] = {int(200 + random() % 4500), int(8 + random() % 150)};
  std::ranges::shuffle(sizes, random);
  CompileOptions options = test::randomOptions(GetParam());
  options.quantize = kCodes[random() % 3];
  test::expectRight(configOf(sizes[0], sizes[1]), options, options.maxRows + 3,
                    std::min<int64_t>(options.maxRows, 7));
}

INSTANTIATE_TEST_SUITE_P(Some, RandomQuantised, testing::Range(100, 102));
INSTANTIATE_TEST_SUITE_P(Full, RandomQuantised, testing::Range(102, 108));

} // namespace
} // namespace mpk
