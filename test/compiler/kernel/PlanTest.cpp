// Several plans in one kernel: which a step takes, and that the choice changes no bit.

#include "compiler/codegen/KernelCompiler.h"
#include "runtime/host/Engine.h"
#include "runtime/tasks/Proof.h"
#include "runtime/tasks/ScheduleFile.h"
#include "runtime/tasks/ScheduleWriter.h"
#include "test/compiler/kernel/Rig.h"
#include "test/support/TestSupport.h"
#include "tools/measure/FaultInjection.h"

#include <gmock/gmock.h>
#include <numeric>

namespace mpk {
namespace {

using testing::HasSubstr;

std::filesystem::path checkpoint() { return test::sourcePath("test/data/checkpoints/llama"); }

const test::Rig &rig() {
  static const test::Rig shared(checkpoint(), {.workers = 4});
  return shared;
}

Request request() {
  Request request{.prompt = std::vector<int32_t>(20), .maxTokens = 3};
  std::iota(request.prompt.begin(), request.prompt.end(), 5);
  return request;
}

/// Of a generation, and of decode steps with `chunk` rows. It also runs two requests one after the
/// other, so that the plan changes both ways within a launch.
std::vector<float> logitsOf(const Artifact &artifact, int64_t chunk) {
  Instance instance(rig().device, artifact, rig().weights, {.positions = request().positions()});
  std::vector<float> first = generate(instance, request(), {.prefillChunk = chunk}).logits.values;
  std::ranges::copy(Group(instance).score(request().prompt, 0, chunk), std::back_inserter(first));
  Engine engine(instance, {.maxBatch = 1, .prefillChunk = chunk});
  engine.submit(request());
  engine.submit(request());
  std::vector<int32_t> tokens;
  for (const RequestEvent &event : engine.drain())
    if (event.kind == EventKind::Token)
      tokens.push_back(event.token);
  EXPECT_TRUE(std::ranges::equal(std::span(tokens).first(3), std::span(tokens).last(3)));
  return first;
}

/// Tasks are listed in an order in which one worker can run them.
void gather(Plan &plan, uint32_t worker) {
  for (Task &task : plan.tasks)
    task.worker = worker;
}

TEST(Plans, AStepTakesTheLastThatHasRoomForIt) {
  for (auto [rows, other] : {std::pair<size_t, size_t>(8, 9), {9, 8}}) {
    Instance instance = rig().instance({.positions = 9, .waitLimit = std::chrono::milliseconds(1)});
    loseSignal(instance, 0, int64_t(rows));
    EXPECT_NO_THROW(Group(instance).score(std::vector(other, 1), 0, other));
    EXPECT_THROW(Group(instance).score(std::vector(rows, 1), 0, rows), Failure);
  }
}

TEST(Plans, GiveTheSameBitsWhicheverWorkersTheyUse) {
  std::vector<float> expected = logitsOf(rig().artifact, 1);
  EXPECT_TRUE(logitsOf(rig().artifact, 9) == expected);

  Artifact mainAlone = rig().artifact;
  mainAlone.program.plans.erase(mainAlone.program.plans.begin() + 1);
  mainAlone.kernel = compileKernel(generateCuda(proveRunnable(mainAlone.program)), 90);
  EXPECT_TRUE(logitsOf(mainAlone, 9) == expected);

  // The others have tasks only in other plans, and the plans may end on different workers.
  for (size_t index : {0, 1, 2})
    for (uint32_t worker : {0, 3}) {
      Artifact gathered = rig().artifact;
      gather(gathered.program.plans[index], worker);
      EXPECT_TRUE(logitsOf(gathered, 9) == expected) << "plan " << index << " on " << worker;
    }
}

TEST(Plans, KeepTheirOwnTilesUnlessAScheduleIsEdited) {
  const Program program =
      test::lowered(JsonValue::load(test::sourcePath("models/custom/graph.json")), nullptr, {})
          .program();
  auto through = [&](const Program &edited) {
    return ScheduleFile(JsonValue::parse(writeScheduleJson(edited), "edited")).applyTo(program);
  };
  ASSERT_LT(program.planFor(8).tasks.size(), program.planFor(9).tasks.size());
  EXPECT_EQ(through(program).planFor(8).tasks.size(), program.planFor(8).tasks.size());

  Program edited = program;
  gather(edited.mainPlan(), 7);
  Program applied = through(edited);
  EXPECT_EQ(applied.planFor(8).tasks.size(), program.planFor(9).tasks.size());
  EXPECT_THAT(applied.planFor(8).tasks, testing::Each(testing::Field(&Task::worker, 7)));
}

TEST(Plans, MustFallInRows) {
  Program program = rig().artifact.program;
  program.plans.insert(program.plans.begin() + 1, Plan(program.plans[1]));
  EXPECT_THAT(test::refusal([&] { proveRunnable(program); }),
              HasSubstr("expected fewer than the 8 of the plan before it"));
}

TEST(Limits, AnEngineMayHoldMoreSequencesThanAStepHasRows) {
  test::Rig narrow(checkpoint(), {.workers = 4, .maxRows = 2});
  Instance instance = narrow.instance({.positions = 8, .sequences = 5});
  auto requestOf = [](int32_t first) { return Request{.prompt = {first, 2, 3}, .maxTokens = 4}; };
  std::multiset<std::vector<int32_t>> expected;
  for (int32_t first = 0; first < 5; ++first)
    expected.insert(generate(instance, requestOf(first)).tokens);

  Engine engine(instance, {.maxBatch = 5});
  for (int32_t first = 0; first < 5; ++first)
    engine.submit(requestOf(first));
  std::map<uint64_t, std::vector<int32_t>> byRequest;
  for (const RequestEvent &event : engine.drain())
    if (event.kind == EventKind::Token)
      byRequest[event.request].push_back(event.token);
  std::multiset<std::vector<int32_t>> found;
  for (const auto &[id, tokens] : byRequest)
    found.insert(tokens);
  EXPECT_EQ(found, expected);
}

} // namespace
} // namespace mpk
