// Random graphs, and shapes that no small checkpoint has, against the float64 evaluator.

#include "compiler/json/JsonGraph.h"
#include "models/Models.h"
#include "runtime/tasks/Proof.h"
#include "test/compiler/kernel/Rig.h"
#include "test/evaluator/Evaluator.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"

#include <gtest/gtest.h>
#include <random>

namespace mpk {
namespace {

/// Rounding each product's operands to bfloat16 costs about 0.3% an op.
constexpr double kDefaultBound = 0.025;
constexpr double kPreciseBound = 1e-4;

JsonValue jsonOf(graph::ModelOp model) { return JsonValue::parse(writeJsonGraph(model), "graph"); }

CompileOptions randomOptions(uint64_t seed) {
  std::mt19937_64 random(seed);
  auto pick = [&](std::vector<int64_t> values) { return values[random() % values.size()]; };
  return {.target = builtInTargets()[random() % builtInTargets().size()],
          .workers = pick({1, 2, 3, 7, 16, 58}),
          .maxRows = pick({1, 8, 9, 24, 64, 64}),
          .pageSize = pick({1, 5, 16, 256}),
          .precise = seed % 2 == 0};
}

/// Accuracy at the most rows a step, and the same bits in steps of `otherChunk` on shuffled pages.
/// Returns the largest logit.
float expectRight(graph::ModelOp model, const CompileOptions &options, int64_t length,
                  size_t otherChunk) {
  test::ScratchFolder folder;
  test::writeRandomWeights(model, 1, folder / "model.safetensors");
  test::Rig rig(jsonOf(model), folder.path(), options);
  std::vector<int32_t> tokens = test::makeRandomTokens(model, length, 2);
  std::vector<float> expected;
  for (const test::Row &row : test::evaluate(model, rig.weights, tokens))
    expected.insert(expected.end(), row.begin(), row.end());

  std::vector<float> logits = rig.instance({.positions = length}).score(tokens, 0, options.maxRows);
  EXPECT_LT(cli::relativeError(logits, expected), options.precise ? kPreciseBound : kDefaultBound);

  std::vector<uint32_t> pages((length + options.pageSize - 1) / options.pageSize);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, std::mt19937(length));
  EXPECT_TRUE(rig.instance({.positions = length, .pages = pages}).score(tokens, 0, otherChunk) ==
              logits);
  return std::ranges::max(logits);
}

TEST(RandomSchedules, AreSafeAndNeedTheirWaits) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    auto module = test::makeRandomGraph(context, seed);
    Program program =
        test::lowered(jsonOf(test::modelOf(*module)), nullptr, randomOptions(seed)).program();
    Operations operations = proveRunnable(program);

    bool hasWaits = false;
    for (Task &task : program.tasks)
      hasWaits |= !std::exchange(task.waits, {}).empty();
    EXPECT_NE(verifyProgram(program, operations).isSafe(), hasWaits);
  }
}

using RandomGraph = testing::TestWithParam<int>;

TEST_P(RandomGraph, MatchesTheEvaluator) {
  uint64_t seed = GetParam();
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = test::makeRandomGraph(context, seed);
  CompileOptions options = randomOptions(seed);
  expectRight(test::modelOf(*module), options, options.maxRows == 1 ? 20 : 150,
              std::min<int64_t>(options.maxRows, 3 + seed % 15));
}

INSTANTIATE_TEST_SUITE_P(Some, RandomGraph, testing::Range(0, 8));
INSTANTIATE_TEST_SUITE_P(Full, RandomGraph, testing::Range(8, 60));

TEST(HalfPrecision, ActivationsBeyondItsRangeSurvive) {
  // Each product of a value with itself squares it, and the last linear has no norm before it.
  std::string nodes;
  for (int power = 1; power <= 4; ++power)
    nodes += fmt::format(R"({{"name": "x{0}", "op": "mul", "inputs": ["x{1}", "x{1}"]}},)", power,
                         power - 1);
  JsonValue graph =
      JsonValue::parse(R"({"format": "mpk.graph", "version": 1, "context_length": 16,
      "weights": [{"name": "w", "dtype": "f16", "shape": [300, 300]},
                  {"name": "g", "dtype": "f16", "shape": [300]}],
      "nodes": [{"name": "ids", "op": "tokens"},
                {"name": "e", "op": "embedding", "tokens": "ids", "table": "w"},
                {"name": "n", "op": "rms_norm", "input": "e", "weight": "g", "epsilon": 1e-6},
                {"name": "x0", "op": "add", "inputs": ["n", "n"]},)" +
                           nodes +
                           R"({"name": "y", "op": "linear", "input": "x4", "weight": "w"}],
      "outputs": {"logits": "y"}})",
                       "graph");
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = readJsonGraph(context, graph, nullptr);
  EXPECT_GT(expectRight(test::modelOf(*module), {.workers = 2}, 12, 5), 1e6);
}

struct Shape {
  const char *dtype;
  int hidden;
  int intermediate;
  int heads;
  int kvHeads;
  int headSize;
  CompileOptions options;
  int length;
};

using Decoder = testing::TestWithParam<Shape>;

TEST_P(Decoder, MatchesTheEvaluator) {
  const Shape &shape = GetParam();
  std::string config = fmt::format(
      R"({{"model_type": "qwen3", "dtype": "{}", "hidden_size": {}, "intermediate_size": {},
           "num_attention_heads": {}, "num_key_value_heads": {}, "head_dim": {},
           "num_hidden_layers": 1, "vocab_size": 77, "max_position_embeddings": 4096}})",
      shape.dtype, shape.hidden, shape.intermediate, shape.heads, shape.kvHeads, shape.headSize);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = importCheckpoint(context, JsonValue::parse(config, "config"), nullptr);
  expectRight(test::modelOf(*module), shape.options, shape.length, shape.length < 100 ? 7 : 17);
}

const Shape kShapes[] = {
    // Activations that are staged in several chunks, with and without a tail.
    {"bfloat16", 96, 17408, 2, 1, 64, {.target = findTarget("l4"), .workers = 5}, 41},
    {"float16", 5123, 40, 2, 2, 24, {.target = findTarget("l4"), .workers = 3}, 73},
    {"bfloat16", 2560, 72, 4, 1, 40, {.workers = 9, .precise = true}, 73},
    {"float32", 3001, 33, 1, 1, 2, {.workers = 2, .precise = true}, 73},
    // Splits that take several runs each, and more splits than one batch of the merge.
    {"bfloat16", 32, 32, 2, 1, 128, {.workers = 2}, 600},
    {"bfloat16", 32, 32, 1, 1, 256, {.workers = 20, .precise = true}, 700},
    // So many heads that tasks need relay entries for their signals.
    {"bfloat16", 48, 32, 40, 20, 8, {.workers = 4}, 40},
};

INSTANTIATE_TEST_SUITE_P(Odd, Decoder, testing::ValuesIn(kShapes));

} // namespace
} // namespace mpk
