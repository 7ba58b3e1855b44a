// What `mpkc bench` is built from, and the counts that need no timing model.

#include "tools/measure/Benchmark.h"
#include "test/compiler/kernel/Rig.h"
#include "test/support/TestSupport.h"
#include "tools/measure/CriticalPath.h"
#include "tools/measure/Synthetic.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <numeric>

namespace mpk {
namespace {

using testing::Each;
using testing::Values;

const test::Rig &rig() {
  static const test::Rig shared(test::sourcePath("test/data/checkpoints/qwen3-long"),
                                {.workers = 5});
  return shared;
}

TEST(Instance, EachSequenceOfABatchHasTheBitsThatItHasAlone) {
  std::vector<std::vector<int32_t>> sequences(3);
  Instance batched = rig().instance({.positions = 18, .sequences = 3, .pages = {4, 1, 0, 5, 3, 2}});
  for (int32_t position = 0; position < 18; ++position) {
    std::vector<int32_t> tokens = {position, 2 * position + 1, 90 - position};
    batched.writeBatchStep(tokens, position);
    batched.launch();
    Group(batched).finish();
    for (size_t row = 0; row < tokens.size(); ++row)
      sequences[row].push_back(tokens[row]);
  }
  std::vector<float> alone;
  for (const std::vector<int32_t> &sequence : sequences) {
    std::vector<float> logits = rig().group({.positions = 18}).score(sequence, 0, 64);
    alone.insert(alone.end(), logits.end() - batched.program().logitsWidth(), logits.end());
  }
  EXPECT_TRUE(batched.readLogits(3) == alone);
}

TEST(Generate, ResumesAfterCachedTokens) {
  Request request{.prompt = {5, 6, 7, 8}, .maxTokens = 2};
  Instance whole = rig().instance({.positions = request.positions()});
  GenerationResult expected = generate(whole, request);

  Instance resumed = rig().instance({.positions = request.positions()});
  generate(resumed, {.prompt = {5, 6, 7}, .maxTokens = 1});
  request.cachedTokens = 3;
  request.prompt[0] = 99;
  EXPECT_TRUE(generate(resumed, request).logits.values == expected.logits.values);
}

/// In checked mode, so a kernel that ran before its inputs were written would also be caught.
TEST(Baseline, GivesTheSameBitsAndLeavesOutIdleOperators) {
  const std::vector<Operator> &operators = rig().artifact.program.planFor(1).operators;
  int64_t merges = std::ranges::count(operators, "attention_merge", &Operator::kind);
  for (auto [batch, position, idle] :
       {std::array<int64_t, 3>{1, 3, merges}, {2, 3, 0}, {1, 1000, 0}}) {
    SCOPED_TRACE(fmt::format("batch {} at {}", batch, position));
    std::vector<std::vector<float>> logits;
    for (bool isPersistent : {true, false}) {
      Instance instance = rig().instance({.positions = position + 1, .sequences = batch});
      fillCachesAtRandom(instance);
      instance.writeBatchStep(std::vector<int32_t>(batch, 7), position);
      std::optional<Baseline> baseline;
      if (isPersistent) {
        instance.launch();
      } else {
        baseline.emplace(instance).launch();
        EXPECT_EQ(baseline->kernels(), std::ssize(operators) - idle);
      }
      Group(instance).finish();
      logits.push_back(instance.readLogits(batch));
    }
    EXPECT_TRUE(logits[0] == logits[1]);
  }
}

TEST(Benchmark, RefusesABaselineWithOtherLogits) {
  Benchmark benchmark(rig().device, rig().artifact, nullptr, {.context = 3});
  std::vector<float> logits = benchmark.step();
  logits.back() = std::nextafter(logits.back(), INFINITY);
  EXPECT_THROW(benchmark.timeBaseline(logits), Failure);
}

JsonValue cutOf(const std::string &model, const nlohmann::json &changes) {
  nlohmann::json config = test::realConfig(model).raw();
  config["num_hidden_layers"] = 2;
  config.update(changes);
  return JsonValue::parse(config.dump(), model);
}

TEST(Synthetic, GivesModerateLogitsInEveryType) {
  for (const char *type : {"bfloat16", "float16", "float32"}) {
    JsonValue config = cutOf("qwen3-0.6b", {{"dtype", type},
                                            {"num_hidden_layers", 1},
                                            {"intermediate_size", 600},
                                            {"vocab_size", 100}});
    Artifact artifact = test::lowered(config, nullptr, {.workers = 3, .maxRows = 1}).build();
    Device device(Gpu::makeVirtual(artifact.program.options.target));
    std::vector<float> logits = Benchmark(device, artifact, nullptr, {.context = 20}).step();
    double meanSquare = std::inner_product(logits.begin(), logits.end(), logits.begin(), 0.0) / 100;
    EXPECT_NEAR(meanSquare, 1, 0.6) << type;
  }
}

TEST(CriticalPath, FollowsTheSignalThatEndedAWait) {
  Plan plan;
  plan.events = {"both"};
  plan.tasks = {{0, {}, 0, {}, {0}}, {0, {}, 1, {}, {0}}, {0, {}, 0, {{0, 2}}, {}}};
  // Begun, waiting, ready, streaming, streamed, ended.
  std::vector<TracedTask> trace = {{0, 0, {{10, 11, 12, 13, 19, 20}}},
                                   {2, 0, {{21, 23, 45, 0, 0, 50}}},
                                   {1, 1, {{10, 10, 11, 15, 38, 40}}}};
  auto path = [&] {
    std::string text;
    for (const Phase &phase : criticalPath(plan, trace))
      text += fmt::format("{}{}{} ", phase.task, kActivityNames[size_t(phase.activity)][0],
                          phase.end - phase.begin);
    return text;
  };
  EXPECT_EQ(path(), "1w1 1c4 1s23 1c2 2w5 2c5 ");

  // Now the other SM was done before the wait began.
  trace[2].times = {{10, 10, 11, 12, 13, 14}};
  EXPECT_EQ(path(), "0c1 0w1 0c1 0s6 0c1 2w1 2c2 2w22 2c5 ");
}

struct Cut {
  std::string model;
  int64_t context;
  double pointsPerLayer;
};

void PrintTo(const Cut &cut, std::ostream *stream) {
  *stream << cut.model << " at " << cut.context;
}

using Counts = testing::TestWithParam<Cut>;

/// The head is cut too, to about a layer's bytes.
TEST_P(Counts, OfATwoLayerCutAreNearTheFloor) {
  Artifact artifact =
      test::lowered(cutOf(GetParam().model, {{"vocab_size", 16896}}), nullptr, {}).build();
  const Program &program = artifact.program;
  Workload workload{.context = GetParam().context};
  EXPECT_LE(countDependencyPoints(program, 1, workload.position()).perLayer.value(),
            GetParam().pointsPerLayer);

  Device device(Gpu::makeTimed(program.options.target));
  Benchmark(device, artifact, nullptr, workload).step();
  vgpu::Counts counts = vgpu::takeCounts(device.gpu().handle);
  auto floor = static_cast<double>(workOfStep(program, workload).bytes);
  EXPECT_NEAR(static_cast<double>(counts.dramBytesRead + counts.dramBytesWritten) / floor, 1, 0.03);

  std::vector<double> bySm(counts.bytesReadBySm.begin(), counts.bytesReadBySm.end());
  double mean = std::accumulate(bySm.begin(), bySm.end(), 0.0) / static_cast<double>(bySm.size());
  EXPECT_THAT(bySm, Each(testing::DoubleNear(mean, 0.1 * mean)));
}

INSTANTIATE_TEST_SUITE_P(Small, Counts,
                         Values(Cut{"llama-3.2-1b", 128, 5}, Cut{"qwen3-0.6b", 1024, 6}));
INSTANTIATE_TEST_SUITE_P(Full, Counts, Values(Cut{"qwen3-8b", 1024, 6}));

} // namespace
} // namespace mpk
