// A few layers and chunks stand for a whole model, and a drawn routing for its routers.

#include "tools/measure/Extension.h"
#include "compiler/Reschedule.h"
#include "compiler/codegen/CudaSource.h"
#include "runtime/tasks/Proof.h"
#include "test/compiler/kernel/Rig.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <numeric>
#include <source_location>

namespace mpk {
namespace {

using Json = nlohmann::json;

/// Its L2 is so small that layers of under a megabyte stream from DRAM.
Target smallCard() {
  Json card = {{"name", "small"},
               {"arch", "sm_90"},
               {"sm_count", 4},
               {"max_dynamic_smem_per_block_bytes", 232448},
               {"dram_bandwidth_achievable_gb_per_s", 100},
               {"bf16_dense_tflops", 2},
               {"l2_bytes", 1 << 17}};
  return readTarget(JsonValue::parse(card.dump(), "small"));
}

Compilation narrow(const std::string &model, const Json &changes, CompileOptions options = {}) {
  Json config = test::realConfig(model).raw();
  config.update({{"num_hidden_layers", 9},
                 {"hidden_size", 256},
                 {"intermediate_size", 256},
                 {"num_attention_heads", 4},
                 {"num_key_value_heads", 2},
                 {"head_dim", 64},
                 {"vocab_size", 512}});
  config.update(changes);
  options.target = smallCard();
  options.maxRows = options.prefillChunk = 8;
  options.maxContext = 1024;
  return test::lowered(JsonValue::parse(config.dump(), model), nullptr, options);
}

const Artifact &windows() {
  static const Artifact shared = narrow("gemma-2-2b", {{"sliding_window", 32}}).build();
  return shared;
}

/// Its first layer is dense.
Artifact withExperts(int width) {
  return narrow("qwen3-30b-a3b", {{"num_local_experts", 16},
                                  {"num_experts_per_tok", 2},
                                  {"moe_intermediate_size", width},
                                  {"mlp_only_layers", {0}}})
      .build();
}

/// A launch scatters by a microsecond with refreshes and cold code. So where times are compared, a
/// layer is wide enough to take as long as a real model's.
constexpr int kWide = 4096;

const Artifact &wideWindows() {
  static const Artifact shared =
      narrow("gemma-2-2b", {{"sliding_window", 32}, {"intermediate_size", kWide}}).build();
  return shared;
}

std::vector<Gpu> gpusFor(const Artifact &artifact) {
  return Gpu::makeTimed(smallCard()).withSiblings(artifact.program.options.gpus);
}

constexpr Extension::Limits kAlways{.quick = 0, .step = 3e7, .prompt = 2.5e8};

template <typename Number>
void expectWithin(double share, Number found, Number expected,
                  std::source_location caller = std::source_location::current()) {
  EXPECT_NEAR(static_cast<double>(found) / static_cast<double>(expected), 1, share)
      << "line " << caller.line() << ": " << found << " for " << expected;
}

void expectStepOfWhole(const Artifact &artifact, Workload workload) {
  std::vector<Gpu> gpus = gpusFor(artifact);
  bool addsBaseline = gpus.size() == 1;
  StepFigures extended =
      Extension(gpus, artifact, nullptr, kAlways).timeStep(workload, addsBaseline).value();
  EXPECT_LT(extended.layersTimed.value(), 9);

  Benchmark whole(Devices(gpus), artifact, nullptr, workload);
  std::vector<float> logits = whole.step();
  vgpu::Counts counts = vgpu::takeCounts(gpus.front().handle);
  expectWithin(0.01, extended.counts.value().dramBytesRead, counts.dramBytesRead);
  Benchmark::Times times = whole.time();
  expectWithin(0.01, extended.times.stepMicroseconds, times.stepMicroseconds);
  expectWithin(0.01, extended.times.launchMicroseconds, times.launchMicroseconds);
  if (!addsBaseline) {
    EXPECT_EQ(extended.counts.value().linkBytes, counts.linkBytes);
    return;
  }
  Benchmark::BaselineTime baseline = whole.timeBaseline(logits);
  expectWithin(0.01, extended.baseline.value().microseconds, baseline.microseconds);
  EXPECT_EQ(extended.baseline.value().kernels, baseline.kernels);
}

TEST(Extension, HoldsWhereWindowsAlternate) { expectStepOfWhole(wideWindows(), {.context = 1000}); }

TEST(Extension, HoldsForExpertsAfterADenseLayer) {
  expectStepOfWhole(withExperts(kWide / 4), {.batch = 3, .context = 20});
}

TEST(Extension, HoldsForQuantisedShards) {
  expectStepOfWhole(narrow("qwen3-0.6b", {{"intermediate_size", 4 * kWide}},
                           {.quantize = quant::Code::Int8, .gpus = 2})
                        .build(),
                    {.context = 20});
}

TEST(Extension, HoldsForAPrompt) {
  const int64_t tokens = 75;
  std::vector<Gpu> gpus = gpusFor(wideWindows());
  PromptFigures extended =
      Extension(gpus, wideWindows(), nullptr, kAlways).timePrompt(tokens).value();
  EXPECT_LT(extended.layersTimed.value(), 9);
  EXPECT_LT(extended.chunksTimed.value(), 10);
  expectWithin(0.01, extended.microseconds,
               Benchmark(Devices(gpus), wideWindows(), nullptr, {.context = tokens}).timePrompt());
}

TEST(Extension, LeavesWholeAPromptWhoseWeightsStayInL2) {
  EXPECT_FALSE(
      Extension({Gpu::makeTimed(findTarget("h100"))}, windows(), nullptr, kAlways).timePrompt(75));
}

TEST(Extension, LeavesWholeWhatIsQuickOrStaysInL2OrWasEdited) {
  auto isExtended = [](const Artifact &artifact, const Target &card, Extension::Limits limits) {
    return Extension({Gpu::makeTimed(card)}, artifact, nullptr, limits)
        .timeStep({}, false)
        .has_value();
  };
  Artifact stored = decodeArtifact(encodeArtifact(windows()), "stored").runnable.value();
  EXPECT_TRUE(isExtended(stored, smallCard(), kAlways));
  EXPECT_FALSE(isExtended(windows(), smallCard(), {}));
  EXPECT_FALSE(isExtended(windows(), findTarget("h100"), kAlways));
  Artifact edited = windows();
  for (Task &task : edited.program.mainPlan().tasks)
    task.worker = (task.worker.value() + 1) % 4;
  EXPECT_FALSE(isExtended(edited, smallCard(), kAlways));
}

TEST(LayerStack, CutsEveryFamily) {
  for (const char *name : {"gemma3-odd-v4", "gpt-neox-parallel-v4", "gpt2-bare-v4", "granite-odd",
                           "mixtral-5-v4", "olmo3-yarn-v4", "phi3-longrope-long"}) {
    SCOPED_TRACE(name);
    Json config =
        JsonValue::load(test::sourcePath("test/data/checkpoints") / name / "config.json").raw();
    config.erase("layer_types");
    auto programOf = [&](int64_t layers) {
      config[config.contains("n_layer") ? "n_layer" : "num_hidden_layers"] = layers;
      return test::lowered(JsonValue::parse(config.dump(), name), nullptr, {.workers = 3});
    };
    Artifact whole{"", programOf(5).program(), {}};
    whole.kernel.kinds = generateCuda(CheckedProgram(whole.program)).kinds;
    EXPECT_TRUE(hasCompilersSchedule(whole.program));
    Program cut = LayerStack::of(whole).value().cut({2}).program;
    EXPECT_NO_THROW(proveRunnable(cut));
    EXPECT_EQ(streamedWeightBytes(cut), streamedWeightBytes(programOf(2).program()));
  }
}

TEST(LayerStack, ACutRunsItsLayersOnRealWeights) {
  test::Rig rig(test::sourcePath("test/data/checkpoints/gemma3-odd-v4"),
                {.workers = 3, .maxRows = 1});
  auto logitsOf = [&](const Artifact &artifact) {
    return Benchmark(rig.device, artifact, &rig.weights, {.context = 3}).step();
  };
  LayerStack stack = LayerStack::of(rig.artifact).value();
  std::set<size_t> kept;
  while (kept.size() + 1 < stack.size())
    kept.insert(kept.size());
  std::vector<float> whole = logitsOf(rig.artifact);
  EXPECT_TRUE(logitsOf(stack.cut(kept)) == whole);
  kept.erase(1);
  EXPECT_FALSE(logitsOf(stack.cut(kept)) == whole);
}

TEST(ImposedRouting, ReadsTheExpertsOfTheFloorInALaunchAndInTheLoop) {
  const Artifact experts = withExperts(128);
  const Program &program = experts.program;
  Workload workload{.batch = 8, .context = 3};
  // 16 (1 - (14 / 16)^8)
  EXPECT_NEAR(ExpertUse(program, workload.batch).mean().value(), 10.5, 0.07);
  auto floor = static_cast<uint64_t>(workOfStep(program, workload).bytes);
  std::vector<int64_t> scheduled = scheduledBytesByWorker(program, workload);
  expectWithin<uint64_t>(0.01, std::reduce(scheduled.begin(), scheduled.end()), floor);

  std::vector<Gpu> gpus = gpusFor(experts);
  Benchmark benchmark(Devices(gpus), experts, nullptr, workload);
  benchmark.step();
  expectWithin(0.03, vgpu::takeCounts(gpus.front().handle).dramBytesRead, floor);
  benchmark.timeLoop(2);
  expectWithin(0.03, vgpu::takeCounts(gpus.front().handle).dramBytesRead, 2 * floor);
}

TEST(Floor, CountsProductsAndWhatAWindowSees) {
  const Program &program = windows().program;
  // Queries, keys, values and output, and then three matrices of the MLP.
  const int64_t layer = 256 * (256 + 128 + 128 + 256 + 3 * 256);
  const int64_t head = 512 * 256;
  // Five layers have the window, and four do not.
  EXPECT_EQ(workOfStep(program, {.batch = 2, .context = 100}).flops,
            2 * (2 * (9 * layer + head) + 4 * 256 * (5 * 32 + 4 * 100)));
  Work prompt = workOfPrompt(program, 40);
  EXPECT_EQ(prompt.flops,
            2 * (40 * 9 * layer + head) + 4 * 256 * (5 * (32 * 33 / 2 + 8 * 32) + 4 * 40 * 41 / 2));
  EXPECT_EQ(prompt.bytes, streamedWeightBytes(program));
  Floor floor = Floor::of(prompt, smallCard()).value();
  EXPECT_STREQ(floor.bound(), "arithmetic");
  EXPECT_DOUBLE_EQ(floor.microseconds(), static_cast<double>(prompt.flops) / 2e6);
}

TEST(Floor, IsBelowAStepThatFindsItsWeightsInL2) {
  Target card = findTarget("h100");
  card.gigabytesPerSecond = 10;
  Device device(Gpu::makeTimed(card));
  Benchmark benchmark(device, windows(), nullptr, {});
  benchmark.step();
  double launch = benchmark.timeLaunch();
  Work work = workOfStep(windows().program, {});
  EXPECT_LT(launch, static_cast<double>(work.bytes) / 10e3);
  EXPECT_GT(launch, Floor::of(work, card).value().microseconds());
}

} // namespace
} // namespace mpk
