// The engine with too few pages, against each request alone.

#include "test/compiler/kernel/Rig.h"
#include "test/support/TestSupport.h"
#include "tools/measure/Stopwatch.h"
#include "tools/measure/Synthetic.h"

#include <gmock/gmock.h>

namespace mpk {
namespace {

constexpr int64_t kPageSize = 4;
constexpr int64_t kPositions = 96;

enum class Mode { Plain, Checked, Timed };

struct Case {
  std::string checkpoint;
  int64_t gpus;
  Mode mode;
};

const test::Rig &rigOf(const std::string &checkpoint, int64_t gpus) {
  static std::map<std::pair<std::string, int64_t>, test::Rig> rigs;
  CompileOptions options{.workers = 2, .maxRows = 8, .pageSize = kPageSize};
  options.gpus = gpus;
  return rigs
      .try_emplace({checkpoint, gpus}, test::sourcePath("test/data/checkpoints/" + checkpoint),
                   test::with(test::Loads::Direct, options))
      .first->second;
}

Group bind(const Case &chosen, const InstanceOptions &options) {
  const test::Rig &rig = rigOf(chosen.checkpoint, chosen.gpus);
  const Target &target = rig.artifact.program.options.target;
  Gpu gpu = chosen.mode == Mode::Timed   ? Gpu::makeTimed(target)
            : chosen.mode == Mode::Plain ? Gpu::makeVirtual(target)
                                         : rig.device.gpu();
  return {Devices(gpu.withSiblings(chosen.gpus)), rig.artifact, &rig.weights, options};
}

using Paging = testing::TestWithParam<Case>;

TEST_P(Paging, ARequestThatIsPutAsideGetsTheSameBitsInTheSameLaunch) {
  // The second starts beside the first, and they cannot both end.
  std::vector<Request> requests = {
      {.prompt = {1, 2, 3}, .maxTokens = 66},
      {.prompt = {4, 5}, .maxTokens = 66, .sampling = {1.5F, 0.9F, 30, 7}}};
  Group group = bind(GetParam(), {.positions = kPositions});
  int64_t width = group.leader().program().resultWidth();
  std::vector<DeviceMemory> logits;
  std::map<int64_t, std::vector<int32_t>> tokens;
  {
    Engine engine(group, {});
    for (Request request : requests) {
      request.keptLogits =
          logits.emplace_back(group.leader().device(), request.maxTokens * width * sizeof(float))
              .address();
      engine.submit(request);
    }
    for (const RequestEvent &event : engine.drain())
      if (event.kind == EventKind::Token)
        tokens[event.request].push_back(event.token);
      else
        EXPECT_EQ(event.kind, EventKind::LengthReached);
    Engine::Info info = engine.info();
    EXPECT_GE(info.timesPutAside, 1);
    EXPECT_EQ(info.launches, 1);
    EXPECT_EQ(info.freePages, info.pages);
  }

  Group plain =
      bind({GetParam().checkpoint, GetParam().gpus, Mode::Plain}, {.positions = kPositions});
  for (int64_t id = 0; id < std::ssize(requests); ++id) {
    GenerationResult alone = generate(plain, requests[id]);
    EXPECT_EQ(tokens[id], alone.tokens);
    std::vector<float> kept(alone.logits.values.size());
    logits[id].read(0, kept.data(), kept.size() * sizeof(float));
    EXPECT_TRUE(kept == alone.logits.values) << id;
  }
}

INSTANTIATE_TEST_SUITE_P(Some, Paging,
                         testing::Values(Case{"llama", 1, Mode::Checked},
                                         Case{"llama", 1, Mode::Timed},
                                         Case{"llama", 2, Mode::Plain},
                                         Case{"phi3-longrope-short-v4", 1, Mode::Plain}));
INSTANTIATE_TEST_SUITE_P(Full, Paging,
                         testing::Values(Case{"llama", 2, Mode::Checked},
                                         Case{"llama", 2, Mode::Timed}));

const Case kPlain = {"llama", 1, Mode::Plain};

TEST(Engine, ARequestTakesPagesAsItGrowsThoughNobodyPolls) {
  Group group = bind(kPlain, {.positions = 1000});
  Engine engine(group, {});
  engine.submit({.prompt = {1}, .maxTokens = 200});
  engine.poll(0, {});
  int64_t pages = engine.info().pages;
  EXPECT_LT(pages - engine.info().freePages, 200 / kPageSize);
  group.finish();
  EXPECT_EQ(engine.drain().size(), 201U);
  EXPECT_EQ(engine.info().launches, 1);
}

TEST(Engine, APromptLongerThanTheRingOfTokensArrivesWhole) {
  // A window keeps the work small, and the last token still depends on the ring's second round.
  JsonValue graph = JsonValue::parse(R"({
    "format": "mpk.graph", "version": 2, "context_length": 16384,
    "weights": [{"name": "table", "dtype": "f32", "shape": [16, 16]}],
    "nodes": [
      {"name": "ids", "op": "tokens"},
      {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
      {"name": "a", "op": "attention", "query": "x", "key": "x", "value": "x", "head_size": 16,
       "window": 100}],
    "outputs": {"logits": "a"}})",
                                     "graph");
  Artifact artifact = test::lowered(graph, nullptr, {.workers = 1}).build();
  Request request{.prompt = std::vector<int32_t>(device::kTokenRingLength + 50), .maxTokens = 1};
  std::mt19937_64 random(request.prompt.size());
  std::ranges::generate(request.prompt, [&] { return random() % 16; });
  Device device(Gpu::makeVirtual(artifact.program.options.target));
  Group group(device, artifact, nullptr,
              {.positions = request.positions(), .makeWeight = makeRandomWeight});
  std::vector<float> scored = group.score(request.prompt, 0, device::kMaxRows);
  EXPECT_EQ(generate(group, request).logits.values, std::vector(scored.end() - 16, scored.end()));
}

TEST(Engine, AKernelThatTheHostKeepsWaitingLeavesWithoutAFault) {
  Group group = bind(kPlain, {.positions = 16, .waitLimit = std::chrono::milliseconds(20)});
  Instance &instance = group.leader();
  device::LaunchParams parameters = instance.launchParams();
  EngineMemory::Leading &memory =
      *instance.engineMemory({8, 1, 4, kPageSize, instance.program().resultWidth()}).leading;
  // This gives the kernel its state. A request is then announced, and never comes.
  Engine engine(group, {.maxBatch = 1});
  memory.mailroom.announce(1);
  parameters.source = device::StepSource::Engine;
  parameters.serving = {
      memory.mailroom.boardAddress(), memory.state.address(), UINT64_MAX, 1, 4, 8, 8};
  Stopwatch stopwatch(instance.device());
  stopwatch.start();
  instance.launch(parameters, instance.device().stream());
  stopwatch.stop();
  EXPECT_GE(stopwatch.microseconds(), 5000);
  EXPECT_NO_THROW(group.finish());
}

} // namespace
} // namespace mpk
