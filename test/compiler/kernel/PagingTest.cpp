// The engine with too few pages, against each request alone.

#include "runtime/tasks/Attention.h"
#include "test/compiler/kernel/Rig.h"
#include "test/support/TestSupport.h"
#include "tools/measure/Stopwatch.h"
#include "tools/measure/Synthetic.h"

#include <fmt/format.h>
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
  int64_t width = group.leader().program().logitsWidth();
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
                                         Case{"gemma3-odd-v4", 2, Mode::Plain},
                                         Case{"phi3-longrope-short-v4", 1, Mode::Plain}));
INSTANTIATE_TEST_SUITE_P(Full, Paging,
                         testing::Values(Case{"gemma3-odd-v4", 2, Mode::Checked},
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

/// Nothing but a layer of attention for each window.
Artifact withWindows(const std::vector<int> &windows) {
  std::string layers;
  for (size_t layer = 0; layer < windows.size(); ++layer)
    layers += fmt::format(R"(, {{"name": "x{1}", "op": "attention", "query": "x{0}", "key": "x{0}",
                                 "value": "x{0}", "head_size": 16, "window": {2}}})",
                          layer, layer + 1, windows[layer]);
  std::string graph = fmt::format(R"({{
    "format": "mpk.graph", "version": 2, "context_length": 32768,
    "weights": [{{"name": "table", "dtype": "f32", "shape": [16, 16]}}],
    "nodes": [{{"name": "ids", "op": "tokens"}},
              {{"name": "x0", "op": "embedding", "tokens": "ids", "table": "table"}}{}],
    "outputs": {{"logits": "x{}"}}}})",
                                  layers, windows.size());
  return test::lowered(JsonValue::parse(graph, "graph"), nullptr, {.workers = 1}).build();
}

TEST(Engine, RequestsWithAWindowGivePagesBackAndSoNeverRunDry) {
  Artifact artifact = withWindows({100});
  Device device(Gpu::makeVirtual(artifact.program.options.target));
  Group group(device, artifact, nullptr, {.positions = 400, .makeWeight = makeRandomWeight});
  Engine engine(group, {});
  for (int32_t token : {1, 2})
    engine.submit({.prompt = {token}, .maxTokens = 400});
  std::vector<RequestEvent> events = engine.drain();
  EXPECT_EQ(engine.info().timesPutAside, 0);
  EXPECT_GT(std::ranges::count(std::span(events).first(400), 1, &RequestEvent::request), 100);
}

const Artifact &withFiveWindows() {
  static const Artifact artifact = withWindows({3, 20, 3, 40, 35, 5});
  return artifact;
}

TEST(Engine, WindowsBeyondTheLastCacheGroupShareItAndTheWidestCounts) {
  const Artifact &artifact = withFiveWindows();
  EXPECT_THAT(cacheWindowsOf(artifact.program), testing::ElementsAre(3, 20, 40, 35));
  Device device(Gpu::makeVirtual(artifact.program.options.target));
  Group group(device, artifact, nullptr, {.positions = 200, .makeWeight = makeRandomWeight});
  Request request{.prompt = {1, 2, 3}, .maxTokens = 120, .sampling = {5, 0, 0, 1}};
  GenerationResult generated = generate(group, request);
  std::vector<float> scored = group.score(request.prompt, 0, device::kMaxRows, StepKind::Prompt);
  std::ranges::copy(group.score(std::span(generated.tokens).first(119), 3, device::kMaxRows),
                    std::back_inserter(scored));
  EXPECT_TRUE(std::ranges::equal(generated.logits.values,
                                 std::span(scored).last(generated.logits.values.size())));
}

TEST(Engine, TheSanitizerCatchesATaskThatReadsAnotherGroupsBlockTable) {
  Artifact mutant = withFiveWindows();
  for (Buffer &buffer : mutant.program.buffers)
    if (buffer.kind == BufferKind::Cache)
      buffer.cacheGroup ^= 1;
  // A finding ends its context, so this GPU has a seed of its own.
  Device device(Gpu::makeVirtual(mutant.program.options.target, vgpu::Checking{91}));
  Group group(device, mutant, nullptr, {.positions = 4, .makeWeight = makeRandomWeight});
  EXPECT_THAT([&] { generate(group, {.prompt = {1}, .maxTokens = 1}); },
              testing::ThrowsMessage<Failure>(testing::HasSubstr("block table of cache group 0")));
}

TEST(Engine, APromptLongerThanTheRingOfTokensArrivesWhole) {
  // The last window has tokens from both rounds of the ring.
  Artifact artifact = withWindows({100});
  Request request{.prompt = std::vector<int32_t>(device::kTokenRingLength + 50), .maxTokens = 1};
  std::mt19937_64 random(request.prompt.size());
  std::ranges::generate(request.prompt, [&] { return random() % 16; });
  Device device(Gpu::makeVirtual(artifact.program.options.target));
  Group group(device, artifact, nullptr,
              {.positions = request.positions(), .makeWeight = makeRandomWeight});
  std::vector<float> scored = group.score(request.prompt, 0, device::kMaxRows, StepKind::Prompt);
  EXPECT_EQ(generate(group, request).logits.values, std::vector(scored.end() - 16, scored.end()));
}

TEST(Engine, AKernelThatTheHostKeepsWaitingLeavesWithoutAFault) {
  Group group = bind(kPlain, {.positions = 16, .waitLimit = std::chrono::milliseconds(20)});
  Instance &instance = group.leader();
  device::DecoderLaunchParams parameters = instance.launchParams();
  EngineMemory::Leading &memory =
      *instance.engineMemory({8, 1, 4, kPageSize, instance.program().logitsWidth(), 0}).leading;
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
