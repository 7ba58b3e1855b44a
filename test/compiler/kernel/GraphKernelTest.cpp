// Random graphs, and shapes that no small checkpoint has, against the float64 evaluator.

#include "compiler/json/JsonGraph.h"
#include "runtime/tasks/Proof.h"
#include "test/compiler/kernel/Evaluated.h"
#include "test/evaluator/RandomGraph.h"

#include <gtest/gtest.h>

namespace mpk {
namespace {

using test::expectRight, test::jsonOf, test::Loads, test::randomOptions;

TEST(RandomSchedules, AreSafeAndNeedTheirWaits) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    auto module = test::makeRandomGraph(context, seed);
    Program program =
        test::lowered(jsonOf(test::modelOf(*module)), nullptr, randomOptions(seed)).program();
    CheckedProgram checked = proveRunnable(program);

    for (const CheckedPlan &plan : checked.plans()) {
      bool hasWaits = false;
      for (Task &task : program.plans[plan.index].tasks)
        hasWaits |= !std::exchange(task.waits, {}).empty();
      EXPECT_NE(verifyPlan(plan).isSafe(), hasWaits);
    }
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

INSTANTIATE_TEST_SUITE_P(Some, RandomGraph, testing::Range(0, 4));
INSTANTIATE_TEST_SUITE_P(Full, RandomGraph, testing::Range(4, 60));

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

std::string configOf(const Shape &shape) {
  return fmt::format(
      R"({{"model_type": "qwen3", "dtype": "{}", "hidden_size": {}, "intermediate_size": {},
           "num_attention_heads": {}, "num_key_value_heads": {}, "head_dim": {},
           "num_hidden_layers": 1, "vocab_size": 77, "max_position_embeddings": 4096}})",
      shape.dtype, shape.hidden, shape.intermediate, shape.heads, shape.kvHeads, shape.headSize);
}

Loads loadsOf(const Shape &shape) {
  return test::loadsOf(
      test::lowered(JsonValue::parse(configOf(shape), "config"), nullptr, shape.options).program());
}

void expectRightAt(const Shape &shape) {
  expectRight(configOf(shape), shape.options, shape.length,
              std::min<int64_t>(shape.options.maxRows, shape.length < 100 ? 7 : 17));
}

const Shape kShapes[] = {
    // Activations that are staged in several chunks, with and without a tail.
    {"bfloat16", 96, 17408, 2, 1, 64, {.target = findTarget("l4"), .workers = 5}, 41},
    {"float16", 5123, 40, 2, 2, 24, {.target = findTarget("l4"), .workers = 3}, 73},
    {"bfloat16", 2560, 72, 4, 1, 40, {.workers = 9, .precise = true}, 73},
    {"float32", 3001, 33, 1, 1, 2, {.workers = 2, .precise = true}, 73},
    // Splits that take several runs each, and many splits to merge.
    {"bfloat16", 32, 32, 2, 1, 128, {.workers = 2}, 600},
    {"bfloat16", 32, 32, 1, 1, 256, {.workers = 20, .precise = true}, 700},
    // So many heads that tasks need relay entries for their signals, and a queue is longer than
    // what a loader reads at once.
    {"bfloat16", 48, 32, 40, 20, 8, {.workers = 4}, 40},
};

using Decoder = testing::TestWithParam<std::tuple<Shape, Loads>>;

TEST_P(Decoder, MatchesTheEvaluator) {
  auto [shape, loads] = GetParam();
  shape.options = with(loads, shape.options);
  expectRightAt(shape);
}

INSTANTIATE_TEST_SUITE_P(Odd, Decoder,
                         testing::Combine(testing::ValuesIn(kShapes),
                                          testing::Values(Loads::Direct)));
INSTANTIATE_TEST_SUITE_P(Full, Decoder,
                         testing::Combine(testing::ValuesIn(kShapes),
                                          testing::Values(Loads::Ring)));

const Shape kRingShapes[] = {
    // A row is two slots and a step, which is no whole round. Tiles have tails, each task takes
    // several passes, and a step takes many laps. 64 rows take several runs over the weights.
    {"bfloat16", 1056, 150, 2, 1, 48, {.workers = 2, .precise = true}, 73},
    // A row is longer than the ring, and is staged in chunks. The last pass has fewer tiles.
    {"bfloat16", 88, 4640, 1, 1, 32, {.workers = 1, .maxRows = 24, .precise = true}, 33},
    // Steps of 16 elements, and tasks of less than a tile.
    {"float32", 528, 272, 2, 2, 8, {.workers = 40, .precise = true}, 21},
    // Scaled activations, and no wide body.
    {"float16", 1504, 96, 2, 1, 16, {.workers = 3, .maxRows = 8}, 11},
};

/// The shape, and a target with bulk copies or without.
using RingDecoder = testing::TestWithParam<std::tuple<Shape, const char *>>;

TEST_P(RingDecoder, MatchesTheEvaluator) {
  auto [shape, target] = GetParam();
  shape.options.target = findTarget(target);
  shape.options = with(Loads::Ring, shape.options);
  // Precise mode stages three pieces of each activation, which leaves an L4 no room for a ring.
  if (shape.options.precise && shape.options.target.name == "l4") {
    EXPECT_EQ(loadsOf(shape), Loads::Direct);
    shape.options.precise = false;
  }
  EXPECT_EQ(loadsOf(shape), Loads::Ring);
  expectRightAt(shape);
}

INSTANTIATE_TEST_SUITE_P(Some, RingDecoder,
                         testing::Values(std::tuple(kRingShapes[0], "h100"),
                                         std::tuple(kRingShapes[1], "a100")));
INSTANTIATE_TEST_SUITE_P(Full, RingDecoder,
                         testing::Combine(testing::ValuesIn(kRingShapes),
                                          testing::Values("h100", "a100", "l4")));

/// Random graphs are too narrow to fill a slot.
using RandomRing = testing::TestWithParam<int>;

TEST_P(RandomRing, MatchesTheEvaluator) {
  std::mt19937_64 random(GetParam());
  int deep = 32 * static_cast<int>(1 + random() % 80);
  int shallow = static_cast<int>(8 + random() % 150);
  Shape shape{random() % 3 == 0 ? "float32" : "bfloat16",
              deep,
              shallow,
              2,
              1,
              16,
              randomOptions(GetParam()),
              0};
  if (random() % 2 == 0)
    std::swap(shape.hidden, shape.intermediate);
  shape.length = static_cast<int>(shape.options.maxRows) + 3;
  // A ring with no room for enough slots is left out, and in precise mode some targets have none.
  do {
    shape.options.target = builtInTargets()[random() % builtInTargets().size()];
    shape.options.tuning = test::randomTuning(random);
  } while (loadsOf(shape) != Loads::Ring);
  expectRightAt(shape);
}

INSTANTIATE_TEST_SUITE_P(Full, RandomRing, testing::Range(0, 40));

} // namespace
} // namespace mpk
