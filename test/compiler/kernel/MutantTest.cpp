// Checked mode must be able to fail: it runs the real kernel with one thing wrong at a time.

#include "compiler/codegen/KernelCompiler.h"
#include "compiler/json/JsonGraph.h"
#include "test/compiler/kernel/PtxMutants.h"
#include "test/compiler/kernel/Rig.h"
#include "test/evaluator/Evaluator.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"
#include "tools/measure/FaultInjection.h"

#include <gmock/gmock.h>
#include <regex>

namespace mpk {
namespace {

using test::Loads;
using testing::AllOf;
using testing::HasSubstr;

/// Few kinds, which between them take every path: linear tasks of several passes and chunks, in
/// bf16 and f16, and attention with several splits, blocks of queries and tiles.
constexpr const char *kGraph = R"({
  "format": "mpk.graph", "version": 1, "context_length": 256,
  "weights": [
    {"name": "table", "dtype": "bf16", "shape": [1100, 32]},
    {"name": "gain", "dtype": "bf16", "shape": [32]},
    {"name": "spread", "dtype": "bf16", "shape": [512, 32]},
    {"name": "narrow", "dtype": "bf16", "shape": [256, 32]},
    {"name": "head", "dtype": "f16", "shape": [1100, 512]}],
  "nodes": [
    {"name": "ids", "op": "tokens"},
    {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
    {"name": "n", "op": "rms_norm", "input": "x", "weight": "gain", "epsilon": 1e-6},
    {"name": "q", "op": "linear", "input": "n", "weight": "spread"},
    {"name": "k", "op": "linear", "input": "n", "weight": "narrow"},
    {"name": "a", "op": "attention", "query": "q", "key": "k", "value": "k", "head_size": 256},
    {"name": "y", "op": "linear", "input": "a", "weight": "head"}],
  "outputs": {"logits": "y"}})";

void writeWeights(const JsonValue &graph, const test::ScratchFolder &folder) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  test::writeRandomWeights(test::modelOf(*readJsonGraph(context, graph, nullptr)), 1,
                           folder / "model.safetensors");
}

/// With the ring, a step takes several laps.
const test::Rig &rig(Loads loads = Loads::Direct, int64_t arch = 90) {
  static const test::ScratchFolder folder;
  static std::map<std::pair<Loads, int64_t>, test::Rig> rigs;
  JsonValue graph = JsonValue::parse(kGraph, "graph");
  if (rigs.empty())
    writeWeights(graph, folder);
  CompileOptions options = with(loads, {.target = {"small", arch, 2, 101376, 1 << 30}});
  // Small pieces, so that this small graph has several of each.
  options.tuning.set("steps_ahead", 2);
  options.tuning.set("attention_tile_kib", 32);
  options.tuning.set("attention_run_tiles", 2);
  return rigs.try_emplace({loads, arch}, graph, folder.path(), options, std::nullopt).first->second;
}

/// What checked mode reports of a run that has every kind of step and an abort, or nothing.
std::string reportOf(const Artifact &artifact, uint64_t seed = 0) {
  constexpr int64_t kCached = 150;
  constexpr int64_t kRows = 20;
  Device device(Gpu::makeVirtual(artifact.program.options.target, vgpu::Checking{seed}));
  bool hasLostSignal = false;
  try {
    Instance instance(device, artifact, rig().weights,
                      {.positions = kCached + kRows, .waitLimit = std::chrono::milliseconds(1)});
    generate(instance, {.prompt = std::vector(67, 1), .maxTokens = 2}, {.prefillChunk = 34});
    for (const char *cache : {"attention.0.key_cache", "attention.0.value_cache"})
      instance.fillCache(cache, std::string(kCached * 256 * 2, '\0'));
    Group(instance).score(std::vector(kRows, 4), kCached, kRows);
    loseSignal(instance, 0);
    hasLostSignal = true;
    Group(instance).score(std::vector{5}, 0, 1);
    return "the lost signal went unnoticed";
  } catch (const Failure &error) {
    std::string message = error.what();
    return hasLostSignal && message.starts_with("task ") ? "" : message;
  }
}

constexpr const char *kBetweenParts = "Argmax.cuh chooseAsBlock #2: drop bar.sync";

enum class Caught { None, Some, All };

/// Which of a site's inlined copies safety needs.
Caught expectationFor(const std::string &site) {
  static const std::map<std::string, Caught> exceptions = {
      // It orders shared memory, unlike the other warp barriers.
      {"Attention.cuh weigh: drop bar.warp.sync", Caught::All},
      // It is in every body of every task, and some have nothing to wait for or to touch.
      {"TaskContext.cuh awaitInputs: drop bar.red", Caught::Some},
      // It meets the loader warps, so only RingMutants can catch it.
      {"Worker.cuh runSteps: drop bar.red", Caught::None},
      // It drains copies that nothing reads, before the block leaves.
      {"Worker.cuh run: drop cp.async wait", Caught::None},
      // It is a vote on whether an earlier launch has left a fault, and another barrier follows.
      {"Worker.cuh start: drop bar.red", Caught::None},
      // The count of steps cannot change until this worker has signalled.
      {"Worker.cuh start: weaken load", Caught::None},
      // Unless a task has more than 32 tiles, the last stage's barrier has done the same.
      {"TiledLinear.cuh computeAll #2: drop bar.sync", Caught::None},
      // The checker tracks neither the host's writes of tensor maps, nor the zeroing of registers
      // that an earlier fence has covered.
      {"TiledCopies.cuh prepare: drop fence", Caught::None},
      {"PromptAttentionProducts.cuh score: drop wgmma fence", Caught::None},
      // The head's task has one row, so no later row overwrites its totals.
      {"Stage.cuh total #2: drop bar.sync", Caught::Some},
      // It matters where the task before has written that memory.
      {"TiledLinear.cuh run: drop fence", Caught::Some},
      // These have a copy for each width of tile, and a run takes only some widths.
      {"TiledStages.cuh awaitPhase: skip mbarrier wait", Caught::Some},
      {"TiledStages.cuh pass: drop bar.sync", Caught::Some},
      {"TiledSums.cuh addStages: drop wgmma fence", Caught::Some},
      {"TiledSums.cuh addStages: drop wgmma commit", Caught::Some},
      {"TiledSums.cuh addStages: drop wgmma wait", Caught::Some},
      {"TiledSums.cuh addStages #2: drop wgmma wait", Caught::Some}};
  if (exceptions.contains(site))
    return exceptions.at(site);
  // It makes lanes converge, which the virtual GPU does unasked. A later block barrier orders
  // memory.
  if (site.ends_with("drop bar.warp.sync"))
    return Caught::None;
  // A copy does not matter if it is not the poll that succeeds, or if no fault is raised beside it.
  return site.starts_with("Events.cuh") ? Caught::Some : Caught::All;
}

std::string reportOf(const test::Mutant &mutant, Artifact artifact = rig().artifact) {
  artifact.kernel.ptx = mutant.applyTo(artifact.kernel.ptx);
  std::string report = reportOf(artifact, 0);
  if (report.empty())
    report = reportOf(artifact, 1);
  // Only the checker's findings count, but for a lost signal, which the kernel reports itself.
  if (!report.empty())
    EXPECT_THAT(report,
                HasSubstr(mutant.site.ends_with("drop signal") ? "waited over" : "interleaving"))
        << mutant.site;
  return report;
}

TEST(Mutants, TheKernelItselfIsClean) {
  for (uint64_t seed = 0; seed < 6; ++seed)
    EXPECT_EQ(reportOf(rig().artifact, seed), "");
}

/// Those that must survive take longest, and show nothing of the checker.
void testMutants(bool thoseThatSurvive) {
  std::map<std::string, std::vector<bool>> caught;
  for (const test::Mutant &mutant : test::findMutants(rig().artifact.kernel.ptx)) {
    Caught expected = expectationFor(mutant.site);
    if (mutant.needsBatch() || mutant.site == kBetweenParts ||
        (expected == Caught::None) != thoseThatSurvive)
      continue;
    std::vector<bool> &copies = caught[mutant.site];
    if (expected != Caught::Some || std::ranges::count(copies, true) == 0)
      copies.push_back(!reportOf(mutant).empty());
  }
  EXPECT_GT(caught.size(), 10U);
  for (const auto &[site, copies] : caught) {
    if (expectationFor(site) == Caught::Some)
      EXPECT_THAT(copies, testing::Contains(true)) << site;
    else
      EXPECT_THAT(copies, testing::Each(!thoseThatSurvive)) << site;
    std::cout << std::ranges::count(copies, true) << " of " << copies.size() << " caught: " << site
              << "\n";
  }
}

TEST(Mutants, AreCaught) { testMutants(false); }
TEST(FullMutants, SurviveOnlyWhereSafetyDoesNotNeedThem) { testMutants(true); }

TEST(Mutants, AreCaughtWhereATaskTakesSeveralPartsOfTheVocabulary) {
  JsonValue graph = JsonValue::parse(R"({
    "format": "mpk.graph", "version": 1, "context_length": 16,
    "weights": [{"name": "table", "dtype": "bf16", "shape": [4200, 32]}],
    "nodes": [
      {"name": "ids", "op": "tokens"},
      {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
      {"name": "y", "op": "linear", "input": "x", "weight": "table"}],
    "outputs": {"logits": "y"}})",
                                     "graph");
  test::ScratchFolder folder;
  writeWeights(graph, folder);
  test::Rig wide(graph, folder.path(), {.workers = 1, .maxRows = 8}, std::nullopt);
  auto scoreWith = [&](const Artifact &artifact) {
    Device device(Gpu::makeVirtual(artifact.program.options.target, vgpu::Checking()));
    Group(device, artifact, &wide.weights, {.positions = 1}).score(std::vector{1}, 0, 1);
  };
  EXPECT_NO_THROW(scoreWith(wide.artifact));

  Artifact mutated = wide.artifact;
  std::vector<test::Mutant> mutants = test::findMutants(mutated.kernel.ptx);
  auto mutant = std::ranges::find(mutants, kBetweenParts, &test::Mutant::site);
  ASSERT_NE(mutant, mutants.end());
  mutated.kernel.ptx = mutant->applyTo(mutated.kernel.ptx);
  EXPECT_THAT([&] { scoreWith(mutated); }, testing::ThrowsMessage<Failure>(HasSubstr("race")));
}

/// With `cp.async` and with bulk copies.
using RingMutants = testing::TestWithParam<int64_t>;

TEST_P(RingMutants, AreCaught) {
  const Artifact &artifact = rig(Loads::Ring, GetParam()).artifact;
  ASSERT_EQ(test::loadsOf(artifact.program), Loads::Ring);
  for (uint64_t seed = 0; seed < 4; ++seed)
    EXPECT_EQ(reportOf(artifact, seed), "");

  std::map<std::string, bool> caught = {{"Ring.cuh awaitFilled: skip mbarrier wait", false},
                                        {"Loader.cuh hasRoom: skip mbarrier wait", false},
                                        {"LinearPipeline.cuh take: drop cp.async wait", false},
                                        {"Linear.cuh sumThroughPipelines: drop bar.sync", false},
                                        {"Worker.cuh beginStep: drop bar.red", false},
                                        {"Worker.cuh runSteps: drop bar.red", false}};
  if (GetParam() >= 90)
    caught["Ring.cuh release: drop fence"] = false;
  for (const test::Mutant &mutant : test::findMutants(artifact.kernel.ptx))
    if (auto site = caught.find(mutant.site); site != caught.end() && !site->second)
      site->second = !reportOf(mutant, artifact).empty();
  EXPECT_THAT(caught, testing::Each(testing::Pair(testing::_, true)));
}

/// The last loader stands still between finding a slot full and asking whether the tasks have left,
/// until they have. Meanwhile they empty that slot, and the other loaders begin to fill it.
TEST_P(RingMutants, ALoaderThatLagsLeavesWithTheOthersAfterAFault) {
  Artifact artifact = rig(Loads::Ring, GetParam()).artifact;
  std::string &ptx = artifact.kernel.ptx;
  // It is on the worker whose first task misses its signal. That task is slow to empty its slots.
  ptx = std::regex_replace(
      ptx, std::regex(R"(ld.acquire.cta.shared.u32 (%r\d+), [^;]*;)"),
      fmt::format("{{ .reg .pred lags; .reg .u32 index; again: $& setp.eq.u32 lags, $1, 0;"
                  "mov.u32 index, %tid.x; setp.ge.and.u32 lags, index, 608, lags;"
                  "mov.u32 index, %ctaid.x; setp.eq.and.u32 lags, index, {}, lags;"
                  "@lags bra again; }}",
                  *artifact.program.planFor(1).tasks[1].worker));
  ptx =
      std::regex_replace(ptx, std::regex("(@p )?mbarrier.arrive.shared"),
                         ".reg .pred naps; .reg .u32 left; mov.u32 left, 20; nap: nanosleep.u32 1;"
                         "sub.u32 left, left, 1; setp.ne.u32 naps, left, 0; @naps bra nap; $&");
  auto reportsOfAFault = [&] {
    std::vector<std::string> reports;
    for (uint64_t seed = 0; seed < 4; ++seed) {
      Device device(Gpu::makeVirtual(artifact.program.options.target, vgpu::Checking{seed}));
      Instance instance(device, artifact, rig().weights,
                        {.positions = 1, .waitLimit = std::chrono::milliseconds(1)});
      loseSignal(instance, 0);
      try {
        Group(instance).score(std::vector{1}, 0, 1);
        reports.emplace_back("nothing");
      } catch (const Failure &error) {
        reports.emplace_back(error.what());
      }
    }
    return reports;
  };
  EXPECT_THAT(reportsOfAFault(), testing::Each(HasSubstr("waited over")));

  // Without its last look at the slot, it leaves the others waiting.
  size_t look = ptx.find("mbarrier.", ptx.find("@lags"));
  ptx.replace(look, ptx.find(';', look) - look, "setp.ne.u32 p, 0, 0");
  EXPECT_THAT(reportsOfAFault(),
              testing::Contains(AllOf(HasSubstr("deadlock"), HasSubstr("Ring.cuh"))));
}

/// Only its experts suit the ring. A tile of the first half is two slots. Four experts run at once
/// on the ring's four slots, and then three. The second mixture makes a new selection.
const test::Rig &expertsRig(int64_t arch) {
  static const test::ScratchFolder folder;
  static std::map<int64_t, test::Rig> rigs;
  JsonValue graph = JsonValue::parse(R"({
    "format": "mpk.graph", "version": 2, "context_length": 16,
    "weights": [
      {"name": "table", "dtype": "bf16", "shape": [1032, 1032]},
      {"name": "router", "dtype": "bf16", "shape": [7, 1032]},
      {"name": "gate_up", "dtype": "bf16", "shape": [224, 1032]},
      {"name": "down", "dtype": "bf16", "shape": [7224, 16]}],
    "nodes": [
      {"name": "ids", "op": "tokens"},
      {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
      {"name": "r", "op": "linear", "input": "x", "weight": "router"},
      {"name": "y", "op": "experts", "input": "x", "router": "r", "gate_up": "gate_up",
       "down": "down", "top_k": 7, "function": "silu"},
      {"name": "s", "op": "linear", "input": "y", "weight": "router"},
      {"name": "z", "op": "experts", "input": "y", "router": "s", "gate_up": "gate_up",
       "down": "down", "top_k": 7, "function": "silu"}],
    "outputs": {"logits": "z"}})",
                                     "graph");
  if (rigs.empty())
    writeWeights(graph, folder);
  CompileOptions options = with(
      Loads::Ring,
      {.target = {"small", arch, 2, 122880, 1 << 30}, .maxRows = 4, .quantize = quant::Code::Int8});
  return rigs.try_emplace(arch, graph, folder.path(), options, std::nullopt).first->second;
}

/// Of one step, in which an event may lack a signal.
std::string reportOfExperts(const Artifact &artifact, uint64_t seed,
                            std::optional<uint32_t> lost = std::nullopt) {
  const Target &target = artifact.program.options.target;
  Device device(Gpu::makeVirtual(target, vgpu::Checking{seed}));
  try {
    Instance instance(device, artifact, expertsRig(target.arch).weights,
                      {.positions = 3, .waitLimit = std::chrono::milliseconds(lost ? 1 : 1000)});
    if (lost)
      loseSignal(instance, *lost);
    Group(instance).score(std::vector{1, 2, 3}, 0, 3);
  } catch (const Failure &error) {
    return error.what();
  }
  return "";
}

TEST_P(RingMutants, AreCaughtWhereExpertsSelectTheirWeights) {
  const Artifact &artifact = expertsRig(GetParam()).artifact;
  ASSERT_EQ(test::loadsOf(artifact.program), Loads::Ring);
  for (uint64_t seed = 0; seed < 2; ++seed)
    EXPECT_EQ(reportOfExperts(artifact, seed), "");

  // The first wait of awaitRefilled is not among these. It matters only if a copy lands long after
  // a later one, and here each lands as soon as a loader waits for it.
  std::map<std::string, bool> caught = {{"Loader.cuh awaitSelection: skip mbarrier wait", false},
                                        {"Experts.cuh run: drop bar.sync", false},
                                        {"Experts.cuh run #2: drop bar.sync", false},
                                        {"Experts.cuh run #3: drop bar.sync", false}};
  // A loader's arrival for bulk copies already orders its reading of the last selection.
  caught[GetParam() >= 90 ? "Ring.cuh release: drop fence"
                          : "Ring.cuh clearSelection: skip mbarrier wait"] = false;
  for (const test::Mutant &mutant : test::findMutants(artifact.kernel.ptx)) {
    auto site = caught.find(mutant.site);
    if (site == caught.end())
      continue;
    Artifact mutated = artifact;
    mutated.kernel.ptx = mutant.applyTo(artifact.kernel.ptx);
    for (uint64_t seed = 0; seed < 2 && !site->second; ++seed)
      site->second = reportOfExperts(mutated, seed).find("interleaving") != std::string::npos;
  }
  EXPECT_THAT(caught, testing::Each(testing::Pair(testing::_, true)));
}

/// Before a first half, loaders wait for a selection that never comes. Before a second, they have
/// filled the ring for a task that never runs.
TEST_P(RingMutants, LoadersLeaveWhenExpertsMissTheirInputs) {
  const Artifact &artifact = expertsRig(GetParam()).artifact;
  const Plan &plan = artifact.program.planFor(1);
  for (const char *kind : {"experts_up", "experts_down"}) {
    auto task = std::ranges::find_if(plan.tasks, [&](const Task &each) {
      return plan.operators[each.source].kind == kind && !each.waits.empty();
    });
    ASSERT_NE(task, plan.tasks.end());
    for (uint64_t seed = 0; seed < 2; ++seed)
      EXPECT_THAT(reportOfExperts(artifact, seed, task->waits.front().event),
                  HasSubstr("waited over"))
          << kind;
  }
}

INSTANTIATE_TEST_SUITE_P(Both, RingMutants, testing::Values(80, 90));

TEST(Reports, ARaceNamesBothTasksTheBufferAndTheSourceLines) {
  std::vector<test::Mutant> mutants = test::findMutants(rig().artifact.kernel.ptx);
  std::string report =
      reportOf(*std::ranges::find(mutants, "Worker.cuh signal: drop fence", &test::Mutant::site));
  EXPECT_THAT(report,
              AllOf(HasSubstr("race: a read of"),
                    testing::ContainsRegex("'prompt:spread.stage.output', row [0-9]+, column 0"),
                    HasSubstr("task 'spread.stage#"), HasSubstr("Stage.cuh:"),
                    HasSubstr("made by task '"), HasSubstr("TiledCopies.cuh:"),
                    HasSubstr("interleaving 0")));
}

TEST(Reports, ADeadlockNamesTasksAndEvents) {
  Device device(Gpu::makeVirtual(rig().artifact.program.options.target, vgpu::Checking()));
  Instance instance(device, rig().artifact, rig().weights, {.positions = 1});
  loseSignal(instance, 0);
  EXPECT_THAT(
      [&] { Group(instance).score(std::vector{1}, 0, 1); },
      testing::ThrowsMessage<Failure>(AllOf(
          HasSubstr("deadlock"),
          testing::ContainsRegex("task '[^\n]*waits on event 'embedding[^\n]*/Linear.cuh"),
          testing::Not(testing::ContainsRegex("waits on event 'embedding[^\n]*/Attention.cuh")))));
}

/// Runs a kernel whose tasks do other than their program says.
std::string reportAfterEditing(const std::string &before, const std::string &after) {
  Artifact artifact = rig().artifact;
  CudaSource source = generateCuda(CheckedProgram(artifact.program));
  source.text.replace(source.text.find(before), before.size(), after);
  artifact.kernel = compileKernel(source, artifact.program.options.target.arch);
  // Scoring, because the checker knows a slot's position only if the host gave out the pages.
  Device device(Gpu::makeVirtual(artifact.program.options.target, vgpu::Checking()));
  try {
    Instance instance(device, artifact, rig().weights, {.positions = 128});
    for (const char *cache : {"attention.0.key_cache", "attention.0.value_cache"})
      instance.fillCache(cache, std::string(size_t(128) * 256 * 2, '\0'));
    Group(instance).score(std::vector{1}, 127, 1);
  } catch (const Failure &error) {
    return error.what();
  }
  return "";
}

TEST(Regions, ATaskMayNotLeaveThem) {
  EXPECT_THAT(reportAfterEditing("kRunPositions = 64", "kRunPositions = 32"),
              AllOf(HasSubstr("undeclared access"), HasSubstr("_cache', position 3")));
  EXPECT_THAT(reportAfterEditing("kPartWidth = 1024", "kPartWidth = 512"),
              AllOf(HasSubstr("undeclared access"), HasSubstr("'head.output', row 0")));
}

TEST(Regions, ATaskMaySignalOnlyItsOwnEvents) {
  std::vector<test::Mutant> mutants = test::findMutants(rig().artifact.kernel.ptx);
  test::Mutant stray =
      *std::ranges::find(mutants, "Worker.cuh signal: drop signal", &test::Mutant::site);
  stray.site.clear();
  stray.before = "\\]";
  stray.after = "+128]";
  EXPECT_THAT(reportOf(stray), AllOf(HasSubstr("undeclared access"), HasSubstr("at event '")));
}

TEST(Regions, OnlyConstantsMayBeReadBeforeTheWait) {
  Artifact artifact = rig().artifact;
  artifact.kernel.ptx =
      std::regex_replace(artifact.kernel.ptx, std::regex("(or.b32.*), -2147483648;"), "$1, 0;");
  EXPECT_THAT(reportOf(artifact),
              AllOf(HasSubstr("undeclared access"), HasSubstr("before its wait")));
}

} // namespace
} // namespace mpk
