#include "runtime/tasks/Experts.h"
#include "test/compiler/kernel/Evaluated.h"
#include "tools/measure/Benchmark.h"
#include "tools/measure/Synthetic.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <numeric>

namespace mpk {
namespace {

struct Mixture {
  const char *dtype;
  int hidden;
  int width;
  int experts;
  int topK;
  CompileOptions options;
  /// Of the two halves.
  int throughRing = 0;
};

std::string configOf(const Mixture &given) {
  return fmt::format(
      R"({{"model_type": "qwen3_moe", "dtype": "{}", "hidden_size": {}, "moe_intermediate_size": {},
           "num_experts": {}, "num_experts_per_tok": {}, "norm_topk_prob": {}, "head_dim": 8,
           "num_attention_heads": 1, "num_key_value_heads": 1, "num_hidden_layers": 1,
           "vocab_size": 60}})",
      given.dtype, given.hidden, given.width, given.experts, given.topK, given.topK % 2 == 0);
}

/// Rounding could change a choice, so in default precision every expert is chosen.
const Mixture kMixtures[] = {
    // Most experts are unused, and the last set of them is short.
    {"bfloat16", 70, 21, 100, 8, {.workers = 7, .precise = true}},
    // Every row is on every expert. Tasks take several passes, and slices several rounds.
    {"bfloat16", 1100, 90, 2, 2, {.target = findTarget("l4"), .workers = 2}},
    {"float16", 37, 530, 6, 1, {.workers = 3, .maxRows = 20, .precise = true}},
    {"bfloat16", 300, 1100, 3, 3, {.workers = 5, .quantize = quant::Code::Int4}},
    {"float32", 200, 65, 9, 5, {.workers = 4, .precise = true, .quantize = quant::Code::Int8}, 2},
    // More experts are in use than the ring has slots, and a tile's second slot has one k-step.
    // Some workers have no first half, and so select for the second.
    {"bfloat16", 544, 32, 40, 8,
     with(test::Loads::Ring, {.workers = 19, .maxRows = 12, .precise = true}), 2},
};

const Mixture kOthers[] = {
    {"float32", 24, 8, 512, 16, {.workers = 132, .precise = true}},
    {"float16", 256, 64, 4, 4, {.workers = 1, .maxRows = 8}},
    {"bfloat16", 512, 256, 1, 1, {.workers = 16, .quantize = quant::Code::Fp8}, 2},
    {"bfloat16", 260, 140, 8, 2, {.workers = 3, .precise = true, .quantize = quant::Code::Int4}},
    {"bfloat16", 1056, 96, 2, 2,
     with(test::Loads::Ring, {.target = findTarget("a100"), .workers = 2}), 2},
};

Program programOf(const Mixture &mixture) {
  return test::lowered(JsonValue::parse(configOf(mixture), "config"), nullptr, mixture.options)
      .program();
}

using Experts = testing::TestWithParam<Mixture>;

TEST_P(Experts, MatchTheEvaluatorWithTheSameBitsAtEveryRowCount) {
  const CompileOptions &options = GetParam().options;
  EXPECT_EQ(std::ranges::count_if(programOf(GetParam()).mainPlan().operators,
                                  [](const Operator &op) {
                                    return op.operand("router") &&
                                           op.parameters.contains("ring_slots");
                                  }),
            GetParam().throughRing);
  test::expectRight(configOf(GetParam()), options, options.maxRows + 9, options.precise ? 2 : 8);
}

INSTANTIATE_TEST_SUITE_P(Some, Experts, testing::ValuesIn(kMixtures));
INSTANTIATE_TEST_SUITE_P(Full, Experts, testing::ValuesIn(kOthers));

TEST(Routing, IsReusedOnlyStraightAfterTheSameLogitsWereRanked) {
  const Program sound = programOf({"bfloat16", 64, 32, 4, 2, {.workers = 3}});
  const Plan &plan = sound.mainPlan();
  auto countReuses = [](const Program &program) {
    return std::ranges::count(findReusedRoutings(CheckedProgram(program).mainPlan()), true);
  };
  auto firstOf = [&](std::string_view kind) {
    return std::ranges::find(plan.tasks, kind, [&](const Task &task) {
      return std::string_view(plan.operators[task.source].kind);
    });
  };
  EXPECT_EQ(countReuses(sound), 3);

  // Another task overwrites one worker's shared memory between the halves.
  Program edited = sound;
  Task between = plan.tasks.front();
  between.worker = firstOf("experts_down")->worker;
  edited.mainPlan().tasks.insert(
      edited.mainPlan().tasks.begin() + (firstOf("experts_down") - plan.tasks.begin()), between);
  EXPECT_EQ(countReuses(edited), 2);

  // The logits are written twice.
  edited = sound;
  auto router = plan.operators[firstOf("experts_up")->source].operand("router");
  edited.mainPlan().tasks.push_back(*std::ranges::find(plan.tasks, router, [&](const Task &task) {
    return plan.operators[task.source].operand("output");
  }));
  EXPECT_EQ(countReuses(edited), 0);
}

TEST(Routing, ReadsEachChosenExpertOnceAndSpreadsItOverAllWorkers) {
  Mixture mixture{"bfloat16", 1024, 256, 32, 2, with(test::Loads::Direct, {.workers = 8})};
  Artifact artifact =
      test::lowered(JsonValue::parse(configOf(mixture), "config"), nullptr, mixture.options)
          .build();
  auto active = static_cast<double>(streamedWeightBytes(artifact.program));
  // Equal tokens at one position choose the same experts.
  auto countsOf = [&](int64_t rows) {
    Device device(Gpu::makeTimed(artifact.program.options.target));
    Instance instance(device, artifact, nullptr,
                      {.positions = 1, .sequences = rows, .makeWeight = makeRandomWeight});
    instance.writeBatchStep(std::vector<int32_t>(rows, 5), 0);
    instance.launch();
    Group(instance).finish();
    return vgpu::takeCounts(device.gpu().handle);
  };
  vgpu::Counts one = countsOf(1);
  EXPECT_LT(active, static_cast<double>(artifact.program.bytesOfKind(BufferKind::Weight)) / 10);
  EXPECT_NEAR(static_cast<double>(one.dramBytesRead) / active, 1, 0.03);
  std::vector<double> bySm(one.bytesReadBySm.begin(), one.bytesReadBySm.begin() + 8);
  double mean = std::accumulate(bySm.begin(), bySm.end(), 0.0) / 8;
  EXPECT_THAT(bySm, testing::Each(testing::DoubleNear(mean, 0.15 * mean)));

  // Counted at the SMs, so that L2 cannot hide a second reading. The rest is activations.
  std::vector<uint64_t> shared = countsOf(24).bytesReadBySm;
  EXPECT_LT(std::accumulate(shared.begin(), shared.end(), 0.0), 1.9 * active);
}

} // namespace
} // namespace mpk
