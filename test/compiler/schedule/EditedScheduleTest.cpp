// Edits to real lowerings: the verifier must judge them as the oracle does, and those that it calls
// safe must run, with the same bits.

#include "compiler/json/JsonGraph.h"
#include "runtime/tasks/Proof.h"
#include "runtime/tasks/ScheduleFile.h"
#include "runtime/tasks/ScheduleWriter.h"
#include "runtime/tasks/StaticSchedule.h"
#include "test/compiler/kernel/Rig.h"
#include "test/compiler/schedule/Mutations.h"
#include "test/evaluator/Evaluator.h"
#include "test/evaluator/RandomGraph.h"
#include "test/runtime/verify/Oracle.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <numeric>

namespace mpk {
namespace {

std::filesystem::path checkpoint(const std::string &name) {
  return test::sourcePath("test/data/checkpoints/" + name);
}

std::vector<Program> smallLowerings() {
  std::vector<Program> programs;
  auto add = [&](const JsonValue &model, int64_t workers) {
    programs.push_back(test::lowered(model, nullptr, {.workers = workers, .maxRows = 2}).program());
  };
  for (const char *name : {"llama", "qwen2-biases", "qwen3-long", "qwen3-odd"})
    add(JsonValue::load(checkpoint(name) / "config.json"), 4);
  for (uint64_t seed = 0; seed < 20; ++seed) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    auto module = test::makeRandomGraph(context, seed);
    add(JsonValue::parse(writeJsonGraph(test::modelOf(*module)), "graph"), 2 + seed % 3);
  }
  return programs;
}

/// As `mpkc verify` judges the program's schedule-json.
Verdict verdictOnFile(const Program &program) {
  return verifySchedule(publishedSchedule(CheckedProgram(program).mainPlan())).verdict;
}

Program throughFile(const Program &edited, const Program &original) {
  return ScheduleFile(JsonValue::parse(writeScheduleJson(edited), "edited")).applyTo(original);
}

bool worksInPlace(const Program &program) {
  try {
    CheckedProgram checked(program);
    return false;
  } catch (const BadOperator &) {
    return true;
  }
}

/// Tries `attempts` mutations, and keeps each that leaves the file safe.
Program wander(const Program &original, uint64_t seed, size_t attempts) {
  std::mt19937_64 random(seed);
  Program kept = original;
  for (size_t i = 0; i < attempts; ++i) {
    Program mutant = kept;
    test::mutations()[i % test::mutations().size()].apply(mutant, random);
    if (!worksInPlace(mutant) && verdictOnFile(mutant) == Verdict::Safe)
      kept = std::move(mutant);
  }
  return kept;
}

/// Nothing but a chain of events orders the tasks, idle ones too, and they are listed by worker.
Program chained(Program program, int64_t workers) {
  program.tiledFor = std::exchange(program.options.workers, workers);
  Plan &plan = program.mainPlan();
  plan.events.clear();
  for (uint32_t index = 0; index < plan.tasks.size(); ++index) {
    Task &task = plan.tasks[index];
    task = {task.source, task.tile, index % workers, {}, {index}};
    if (index > 0)
      task.waits = {{index - 1, 1}};
    plan.events.push_back(fmt::format("link{}", index));
  }
  std::ranges::sort(plan.tasks, {},
                    [](const Task &task) { return std::pair(task.worker, task.signals[0]); });
  return program;
}

TEST(Mutants, GetTheOraclesVerdict) {
  std::map<Verdict, int> verdicts;
  std::map<std::string_view, int> refusals;
  std::mt19937_64 random(1); // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (const Program &original : smallLowerings()) {
    ASSERT_LE(original.mainPlan().tasks.size(), test::kMaxOracleTasks);
    for (size_t i = 0; i < 4 * test::mutations().size(); ++i) {
      const test::Mutation &mutation = test::mutations()[i % test::mutations().size()];
      Program mutant = original;
      // Before the mutation, which may make a task work in place.
      CheckedProgram checked(mutant);
      mutation.apply(mutant, random);
      VerifyOptions options;
      if (random() % 2 == 0)
        options.closingTask = mutant.mainPlan().tasks.size() - 1;
      for (int64_t form : checked.mainPlan().stepForms()) {
        Schedule schedule = scheduleOf(checked.mainPlan(), form);
        Finding finding = verifySchedule(schedule, options);
        ASSERT_EQ(toString(finding.verdict), toString(test::bruteForceVerdict(schedule, options)))
            << mutation.name << ": " << finding.message;
        ++verdicts[finding.verdict];
        refusals[mutation.name] += finding.isSafe() ? 0 : 1;
      }
    }
  }
  for (Verdict verdict :
       {Verdict::Safe, Verdict::Deadlock, Verdict::Race, Verdict::Uninitialized}) {
    EXPECT_GT(verdicts[verdict], 0) << toString(verdict);
    RecordProperty(std::string(toString(verdict)), verdicts[verdict]);
  }
  for (auto [name, count] : refusals)
    EXPECT_GT(count, 0) << name;
}

TEST(Mutants, AreAcceptedExactlyWhenTheirFileIsSafe) {
  std::mt19937_64 random(2); // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (const Program &original : smallLowerings()) {
    Program safe = wander(original, random(), 64);
    Program accepted = throughFile(safe, original);
    CheckedProgram checked(accepted);
    for (int64_t form : checked.mainPlan().stepForms())
      EXPECT_EQ(test::bruteForceVerdict(scheduleOf(checked.mainPlan(), form),
                                        {.closingTask = accepted.mainPlan().tasks.size() - 1}),
                Verdict::Safe);
    EXPECT_EQ(writeScheduleJson(throughFile(accepted, original)), writeScheduleJson(accepted));

    for (const test::Mutation &mutation : test::mutations()) {
      Program mutant = safe;
      mutation.apply(mutant, random);
      if (!worksInPlace(mutant) && verdictOnFile(mutant) != Verdict::Safe)
        EXPECT_THROW(throughFile(mutant, original), Failure) << mutation.name;
    }
  }
}

TEST(Mutants, GiveTheSameBitsInShortAndLongSteps) {
  test::Rig rig(checkpoint("llama"), {.workers = 4});
  Program original = rig.artifact.program;
  int64_t firstLongPosition = CheckedProgram(original).mainPlan().stepForms().back();
  ASSERT_GT(firstLongPosition, 0);
  Request request{.prompt = std::vector<int32_t>(firstLongPosition - 2), .maxTokens = 6};
  std::iota(request.prompt.begin(), request.prompt.end(), 0);
  auto logitsWith = [&](const Program &program) {
    rig.artifact.program = program;
    Instance instance = rig.instance({.positions = request.positions()});
    return generate(instance, request).logits.values;
  };
  std::vector<float> expected = logitsWith(original);

  for (uint64_t seed = 0; seed < 3; ++seed) {
    Program program = throughFile(wander(original, seed, 400), original);
    EXPECT_NE(writeScheduleJson(program), writeScheduleJson(original));
    EXPECT_TRUE(logitsWith(program) == expected) << seed;
  }
  for (int64_t workers : {1, 7}) {
    Program program = throughFile(chained(original, workers), original);
    for (const Plan &plan : program.decodePlans()) {
      EXPECT_EQ(plan.idleTasksWait, workers > 1);
      EXPECT_EQ(plan.events.front(), "link0");
    }
    EXPECT_TRUE(logitsWith(program) == expected) << workers;
  }
}

TEST(StaticSchedule, EndsTheStepAfterTasksThatNothingAwaits) {
  Program program = Compilation::fromIr(R"(
    task.program target {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376,
                         memory_bytes = 1, gb_per_s = 0}
        workers 3 max_rows 8 max_context 64 page_size 16 {
      %table = task.buffer "table" weight : memref<32x24xbf16>
      %x = task.buffer "x" scratch : memref<8x24xf32>
      %embed = task.operator "embed" embedding(table = %table, output = %x)
      %e = task.event "step.end"
      task.run %embed[0:8, 0:1] on 0 signals(%e)
      task.run %embed[8:16, 0:1] on 1
      task.run %embed[16:24, 0:1] waits(%e >= 1)
    })",
                                        "loose.mlir")
                        .program();
  CheckedProgram checked(program);
  Plan &plan = program.mainPlan();
  makeStatic(plan, checked.mainPlan());
  EXPECT_TRUE(verifyProgram(checked).isSafe());
  EXPECT_EQ(plan.tasks.back().worker, 2);
  EXPECT_THAT(plan.events, testing::ElementsAre("step.end", "step.end1"));
  EXPECT_THAT(plan.signallers()[1], testing::ElementsAre(1));
}

/// `clobber` runs between the first split and the merge, over the output that both of them write.
TEST(PublishedSchedule, ShowsWhatOnlyAShortStepWouldLose) {
  Program program = Compilation::fromIr(R"(
    task.program target {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376,
                         memory_bytes = 1, gb_per_s = 0}
        workers 1 max_rows 8 max_context 64 page_size 16 {
      %table = task.buffer "table" weight : memref<32x16xbf16>
      %x = task.buffer "x" scratch : memref<8x16xf32>
      %partials = task.buffer "partials" scratch : memref<8x36xf32>
      %y = task.buffer "y" scratch at 0 : memref<8x16xf32>
      %other = task.buffer "other" scratch at 0 : memref<8x16xf32>
      %z = task.buffer "z" scratch : memref<8x16xf32>
      %keys = task.buffer "keys" cache : memref<1x16xbf16>
      %values = task.buffer "values" cache : memref<1x16xbf16>
      %embed = task.operator "embed" embedding(table = %table, output = %x)
      %attend = task.operator "attend" attention(query = %x, key = %x, value = %x,
          key_cache = %keys, value_cache = %values, partials = %partials, output = %y)
          {scale = 0.25, tile = 16, run = 32, splits = 2, queries = 8}
      %clobber = task.operator "clobber" pointwise(input = %x, output = %other)
      %merge = task.operator "merge" attention_merge(partials = %partials, output = %y)
      %use = task.operator "use" pointwise(input = %y, output = %z)
      task.run %embed[0:16, 0:1] on 0
      task.run %attend[0:1, 0:1] on 0
      task.run %attend[0:1, 1:2] on 0
      task.run %clobber[0:16, 0:1] on 0
      task.run %merge[0:1, 0:8] on 0
      task.run %use[0:16, 0:1] on 0
    })",
                                        "clobber.mlir")
                        .program();
  CheckedProgram checked(program);
  EXPECT_TRUE(verifySchedule(scheduleOf(checked.mainPlan(), 32)).isSafe());
  EXPECT_EQ(verifyProgram(checked).verdict, Verdict::Uninitialized);
  EXPECT_EQ(verdictOnFile(program), Verdict::Uninitialized);
}

} // namespace
} // namespace mpk
