// The host runtime and the token loop, with one small kernel.

#include "runtime/host/Queues.h"
#include "runtime/tasks/Proof.h"
#include "test/compiler/kernel/Rig.h"
#include "test/support/TestSupport.h"
#include "tools/measure/FaultInjection.h"

#include <gmock/gmock.h>
#include <numeric>

namespace mpk {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::ThrowsMessage;

using test::Loads;
using Build = std::pair<std::string, Loads>;

const test::Rig &rigOf(const Build &build) {
  static std::map<Build, test::Rig> rigs;
  return rigs
      .try_emplace(build, test::sourcePath("test/data/checkpoints/llama"),
                   with(build.second, {.target = findTarget(build.first), .workers = 5}))
      .first->second;
}

const test::Rig &directRig() { return rigOf({"h100", Loads::Direct}); }

Request request(size_t promptLength = 5, int64_t maxTokens = 6) {
  std::vector<int32_t> prompt(promptLength);
  std::iota(prompt.begin(), prompt.end(), 3);
  return {.prompt = prompt, .maxTokens = maxTokens};
}

/// With a ring, a step has more weights than the ring holds. So at a fault, loaders are waiting for
/// room, with copies in flight, and the virtual GPU refuses a block that hangs or leaves those.
class Launches : public testing::TestWithParam<Build> {
protected:
  void SetUp() override { ASSERT_EQ(test::loadsOf(rig().artifact.program), GetParam().second); }

  static const test::Rig &rig() { return rigOf(GetParam()); }

  static GenerationResult run(const Request &request, const EngineOptions &options = {}) {
    Instance instance = rig().instance({.positions = request.positions()});
    GenerationResult result = generate(instance, request, options);
    EXPECT_EQ(instance.launches(), 1);
    return result;
  }
};

using TokenLoop = Launches;
using NeverHang = Launches;

const Build kSome[] = {{"h100", Loads::Direct}, {"h100", Loads::Ring}};
const Build kOthers[] = {{"a100", Loads::Ring}};

INSTANTIATE_TEST_SUITE_P(Some, TokenLoop, testing::ValuesIn(kSome));
INSTANTIATE_TEST_SUITE_P(Some, NeverHang, testing::ValuesIn(kSome));
INSTANTIATE_TEST_SUITE_P(Full, TokenLoop, testing::ValuesIn(kOthers));
INSTANTIATE_TEST_SUITE_P(Full, NeverHang, testing::ValuesIn(kOthers));

TEST_P(TokenLoop, ThePrefillChunkChangesNoBit) {
  for (size_t length : {63, 64, 65, 200}) {
    Request chunked = request(length, 2);
    GenerationResult whole = run(chunked);
    for (int64_t chunk : length == 65 ? std::vector{1, 2, 3, 8, 17} : std::vector{17})
      EXPECT_TRUE(run(chunked, {.prefillChunk = chunk}).logits.values == whole.logits.values)
          << length << " by " << chunk;
  }
}

TEST_P(TokenLoop, TheInterleavingChangesNoBit) {
  Request asked = request(2, 2);
  std::vector<float> expected = run(asked).logits.values;
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    Device device(Gpu::makeVirtual(rig().artifact.program.options.target, vgpu::Checking{seed}));
    Instance instance(device, rig().artifact, rig().weights, {.positions = asked.positions()});
    EXPECT_TRUE(generate(instance, asked).logits.values == expected) << seed;
  }
}

TEST_P(TokenLoop, TimedModeChangesNoBit) {
  Request asked = request(20);
  Device device(Gpu::makeTimed(rig().artifact.program.options.target));
  Instance timed(device, rig().artifact, rig().weights, {.positions = asked.positions()});
  EXPECT_TRUE(generate(timed, asked).logits.values == run(asked).logits.values);
}

TEST_P(TokenLoop, EndsWithAStopToken) {
  std::vector<int32_t> all = run(request()).tokens;
  Request stopping = request();
  // More than one for each thread.
  stopping.stopTokens.assign(600, -1);
  stopping.stopTokens.push_back(all[2]);
  GenerationResult result = run(stopping);
  EXPECT_TRUE(result.stopped);
  EXPECT_THAT(result.tokens, ElementsAreArray(all.begin(), std::ranges::find(all, all[2]) + 1));
  EXPECT_EQ(result.logits.shape[0], std::ssize(result.tokens));
}

TEST_P(TokenLoop, StreamsWhileTheKernelRuns) {
  Request longer = request(5, 60);
  Instance instance = rig().instance({.positions = longer.positions()});
  Engine engine(instance, {});
  engine.submit(longer);
  EXPECT_EQ(engine.poll(1, std::chrono::nanoseconds::max()).at(0).kind, EventKind::Token);
  EXPECT_TRUE(instance.device().isBusy());
}

TEST_P(TokenLoop, ResumesAfterLeavingForAWatchdog) {
  Device device(Gpu::makeVirtual(rig().artifact.program.options.target, vgpu::Checking(),
                                 /*hasWatchdog=*/true));
  Request sliced = request(70, 4);
  Instance instance(device, rig().artifact, rig().weights, {.positions = sliced.positions()});
  EXPECT_TRUE(generate(instance, sliced, {.slice = {}}).logits.values == run(sliced).logits.values);
  EXPECT_EQ(instance.launches(), 4);
}

TEST_P(NeverHang, AnyLostSignalEndsInAnErrorThatStaysUntilReset) {
  // Past attention's first run, so that the tasks which can be idle wait too.
  constexpr int64_t kPosition = 256;
  const Plan &plan = rig().artifact.program.planFor(1);
  Instance instance =
      rig().instance({.positions = kPosition + 1, .waitLimit = std::chrono::milliseconds(1)});
  Group(instance).score(std::vector(kPosition, 1), 0, 64);
  auto step = [&] { return Group(instance).score(std::vector{2}, kPosition, 1); };
  std::vector<float> expected = step();
  for (uint32_t event = 0; event < plan.events.size(); ++event) {
    loseSignal(instance, event);
    EXPECT_THAT(step,
                ThrowsMessage<Failure>(testing::ContainsRegex("^task '.*#.*' waited .* for ")));
    EXPECT_THROW(step(), Failure);
    instance.reset();
    EXPECT_TRUE(step() == expected) << plan.events[event];
  }
}

TEST_P(NeverHang, TheWaitThatFailsIsNamed) {
  const Plan &plan = rig().artifact.program.planFor(1);
  Instance instance = rig().instance({.positions = 1, .waitLimit = std::chrono::milliseconds(1)});
  // No other wait can run out, since the last task follows this one in its queue and has none.
  ASSERT_THAT(plan.tasks.back().waits, testing::IsEmpty());
  uint32_t event = plan.tasks.end()[-2].waits.at(0).event;
  loseSignal(instance, event);
  EXPECT_THAT(
      [&] { Group(instance).score(std::vector{1}, 0, 1); },
      ThrowsMessage<Failure>(HasSubstr("task 'candidates#0' waited over 0.001 s for event '" +
                                       plan.events[event] + "', and 1 of")));
}

TEST_P(NeverHang, CountersWrapAround) {
  GenerationResult expected = run(request());
  Instance instance = rig().instance({.positions = request().positions()});
  // The step count itself wraps, and then the counters of 2 to 5 signallers do, at 2^31 and 2^32.
  for (uint64_t end : {uint64_t(1) << 32, uint64_t(1) << 31})
    for (uint64_t signallers = 1; signallers <= 5; ++signallers) {
      instance.reset(end / signallers - 3);
      EXPECT_TRUE(generate(instance, request()).logits.values == expected.logits.values);
    }
}

TEST_P(NeverHang, AnEngineThatIsDestroyedStopsTheKernel) {
  Request endless = request(5, 1000);
  Instance instance = rig().instance({.positions = endless.positions()});
  {
    Engine engine(instance, {});
    engine.submit(endless);
    engine.submit(endless);
    engine.poll(1, std::chrono::nanoseconds::max());
  }
  EXPECT_LT(instance.readStep().segment[0].firstPosition, 1000);
  EXPECT_TRUE(generate(instance, request()).logits.values == run(request()).logits.values);
}

TEST_P(NeverHang, AnEngineEndsItsRequestsAfterAFaultAndTakesNewOnes) {
  Instance instance = rig().instance({.positions = 16, .waitLimit = std::chrono::milliseconds(1)});
  Engine engine(instance, {});
  engine.submit(request());
  engine.submit(request());
  loseSignal(instance, 0);
  EXPECT_THAT([&] { engine.drain(); }, ThrowsMessage<Failure>(HasSubstr("waited over")));
  EXPECT_EQ(std::ranges::count(engine.drain(), EventKind::EngineFailed, &RequestEvent::kind), 2);

  engine.submit(request());
  std::vector<int32_t> tokens;
  for (const RequestEvent &event : engine.drain())
    if (event.kind == EventKind::Token)
      tokens.push_back(event.token);
  EXPECT_EQ(tokens, run(request()).tokens);
  EXPECT_EQ(engine.info().freePages, 1);
}

TEST(Instance, AnUnsafeArtifactIsNeverLaunched) {
  for (auto [rows, mention] : {std::pair(64, "race"), {8, "(in the plan for 8 rows)"}}) {
    Artifact unsafe = directRig().artifact;
    Plan &plan = unsafe.program.plans[unsafe.program.planIndexFor(rows)];
    std::ranges::find_if(plan.tasks, [](const Task &task) {
      return !task.waits.empty();
    })->waits.clear();
    EXPECT_THAT(
        [&] { Instance(directRig().device, unsafe, directRig().weights, {.positions = 8}); },
        ThrowsMessage<Failure>(HasSubstr(mention)));
  }
}

TEST(Instance, RefusesAGpuThatDoesNotFit) {
  auto bindOn = [](const Target &target) {
    Device device(Gpu::makeVirtual(target));
    Instance(device, directRig().artifact, directRig().weights, {.positions = 8});
  };
  auto refusalOn = [&](const Target &target) { return test::refusal([&] { bindOn(target); }); };
  EXPECT_THAT(refusalOn({"few", 90, 4, 232448, 1 << 30}), HasSubstr("4 SMs"));
  EXPECT_THAT(refusalOn({"old", 80, 8, 232448, 1 << 30}), HasSubstr("sm_80"));
  EXPECT_THAT(refusalOn({"tight", 90, 8, 49152, 1 << 30}), HasSubstr("shared memory"));
  EXPECT_THAT([&] { bindOn({"small", 90, 8, 232448, 1 << 18}); },
              ThrowsMessage<Failure>(HasSubstr("for weights")));
}

TEST(Instance, RefusesWhatTheProofDoesNotCover) {
  EXPECT_THAT(test::refusal([] { directRig().instance({.positions = 32, .pages = {1, 1}}); }),
              HasSubstr("each of 2 pages once"));
  Instance instance = directRig().instance({.positions = 8});
  auto refusalOf = [&](std::vector<int32_t> tokens, int64_t position) {
    return test::refusal([&] { Group(instance).score(tokens, position, tokens.size()); });
  };
  EXPECT_THAT(refusalOf({256}, 0), HasSubstr("token id 256"));
  EXPECT_THAT(refusalOf({-1}, 0), HasSubstr("token id -1"));
  EXPECT_THAT(refusalOf({1, 2}, 7), HasSubstr("outside the cache"));
  EXPECT_THAT(refusalOf(std::vector(65, 1), 0), HasSubstr("65 rows"));
  EXPECT_THAT(test::refusal([&] { generate(instance, request(5, 5)); }),
              HasSubstr("do not fit the KV cache"));
  EXPECT_EQ(instance.launches(), 0);
}

TEST(Queues, LongListsSpillIntoRelaysInOrder) {
  Artifact artifact = directRig().artifact;
  CheckedProgram checked = proveRunnable(artifact.program);
  Task &task = artifact.program.mainPlan().tasks.front();
  task.waits.clear();
  task.signals.resize(device::kMaxSignals + 1);
  std::iota(task.signals.begin(), task.signals.end(), 0);
  for (uint32_t event = 0; event <= device::kMaxWaits; ++event)
    task.waits.push_back({event, 1});
  Queues queues =
      linkQueues(artifact, checked, std::vector<Placement>(artifact.program.buffers.size()));

  const device::TaskDescriptor *entry =
      &queues.descriptors[queues.workers[*task.worker].queues[0].begin];
  auto summary = [&](int i) {
    return std::tuple(entry[i].kind == device::kRelayKind, entry[i].waitCount,
                      entry[i].signalCount);
  };
  EXPECT_EQ(summary(0), std::tuple(true, device::kMaxWaits, 0));
  EXPECT_EQ(summary(1), std::tuple(false, 1, device::kMaxSignals));
  EXPECT_EQ(summary(2), std::tuple(true, 0, 1));
  EXPECT_EQ(entry[1].waits[0].event, device::kMaxWaits);
  EXPECT_EQ(entry[2].signals[0], device::kMaxSignals);
}

} // namespace
} // namespace mpk
