// Models at the widths of public ones.

#include "runtime/tasks/Proof.h"
#include "test/compiler/kernel/MachineCode.h"
#include "test/compiler/kernel/Rig.h"
#include "test/support/Pairwise.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

using test::Loads;
using Build = std::tuple<std::string, std::string, Loads>;
using testing::Values;

TEST(Shapes, AgreeWithThePublicConfigs) {
  for (std::string name : {"Qwen2.5-0.5B", "Llama-3.2-1B", "Qwen3-0.6B", "Qwen3-8B"}) {
    auto file = test::externalCase("configs/" + name + ".json");
    if (!file)
      GTEST_SKIP() << "the external cases are absent";
    std::ranges::transform(name, name.begin(), ::tolower);
    EXPECT_TRUE(Compilation::fromJson(JsonValue::load(*file), nullptr).graphJson() ==
                Compilation::fromJson(test::realConfig(name), nullptr).graphJson())
        << name;
  }
}

/// The most waits for another worker on any path through a step at short context.
int dependencyPoints(const Program &program) {
  Schedule schedule = scheduleOf(CheckedProgram(program).planFor(1), 0);
  std::vector<int> ofEvent(schedule.events.size());
  std::vector<int> ofWorker(schedule.workers);
  for (const Schedule::Task &task : schedule.tasks) {
    int &points = ofWorker[*task.worker];
    for (Schedule::Wait wait : task.waits)
      points = std::max(points, ofEvent[wait.event] + 1);
    for (uint32_t event : task.signals)
      ofEvent[event] = std::max(ofEvent[event], points);
  }
  return std::ranges::max(ofWorker);
}

TEST(Schedule, HasFiveDependencyPointsALayerAndEvenBytes) {
  Program program = test::lowered(test::realConfig("llama-3.2-1b"), nullptr, {}).program();
  constexpr int kLayers = 16;
  constexpr int kHeadAndArgmax = 3;
  EXPECT_LE(dependencyPoints(program), 5 * kLayers + kHeadAndArgmax);

  CheckedProgram checked(program);
  const CheckedPlan &decode = checked.planFor(1);
  std::vector<int64_t> bytes(program.options.workers);
  for (const Task &task : decode.plan.tasks)
    bytes[*task.worker] += decode[task.source].streamedBytes(task.tile, 0);
  EXPECT_LT(std::ranges::max(bytes), std::ranges::min(bytes) * 21 / 20);

  int64_t unshared = program.bytesOfKind(BufferKind::Scratch);
  EXPECT_LT(program.arenaBytes(), 2 * unshared / kLayers);
  EXPECT_LT(test::lowered(test::realConfig("llama-3.2-1b"), nullptr, {.prefillChunk = 256})
                .program()
                .arenaBytes(),
            program.arenaBytes() / 4);
}

void expectNoSpillsStackOrCalls(const Kernel &kernel) {
  EXPECT_EQ(kernel.resources.spillBytes, 0);
  EXPECT_EQ(kernel.resources.stackBytes, 0);
  EXPECT_GT(kernel.resources.registers, 32);
  for (const char *unwanted : {"\tcall", ".func", ".local"})
    EXPECT_EQ(kernel.ptx.find(unwanted), std::string::npos) << unwanted;
  test::expectSoundMachineCode(kernel);
  EXPECT_EQ(kernel.ptx.find(".entry"), kernel.ptx.rfind(".entry"));
  EXPECT_NE(kernel.ptx.find("mma.sync.aligned.m16n8k"), std::string::npos);
}

using Kernels = testing::TestWithParam<Build>;

TEST_P(Kernels, HaveNoSpillsStackOrCalls) {
  auto [model, target, loads] = GetParam();
  Artifact artifact =
      test::lowered(test::realConfig(model), nullptr, with(loads, {.target = findTarget(target)}))
          .build();
  EXPECT_EQ(test::loadsOf(artifact.program), loads);
  expectNoSpillsStackOrCalls(artifact.kernel);
  EXPECT_NE(artifact.kernel.ptx.find("mma.sync.aligned.m16n8k16"), std::string::npos);
}

// Every model, and every architecture.
INSTANTIATE_TEST_SUITE_P(Some, Kernels,
                         Values(Build("qwen3-8b", "h100", Loads::Ring),
                                Build("qwen3-8b", "a100", Loads::Direct),
                                Build("qwen3-0.6b", "b200", Loads::Ring),
                                Build("llama-3.2-1b", "h100", Loads::Ring),
                                Build("llama-3.2-1b", "rtx5090", Loads::Direct),
                                Build("qwen2.5-0.5b", "l4", Loads::Direct)));
INSTANTIATE_TEST_SUITE_P(Full, Kernels,
                         testing::ValuesIn(test::pairwise<std::string, std::string, Loads>(
                             {"qwen3-0.6b", "qwen3-8b"}, {"h100", "l4", "rtx5090", "b200", "a100"},
                             {Loads::Direct, Loads::Ring})));

/// Six layers have every kind of task that the whole model has.
Compilation cutOf(const JsonValue &config, const CompileOptions &options) {
  nlohmann::json cut = config.raw();
  cut[cut.contains("n_layer") ? "n_layer" : "num_hidden_layers"] = 6;
  cut.erase("layer_types");
  return test::lowered(JsonValue::parse(cut.dump(), "cut"), nullptr, options);
}

Kernel kernelOfCut(const JsonValue &config, const CompileOptions &options) {
  return cutOf(config, options).build().kernel;
}

/// A preset, a target, and what it is quantised to.
using Presets = testing::TestWithParam<std::tuple<std::string, std::string, std::string>>;

TEST_P(Presets, HaveNoSpillsStackOrCalls) {
  auto [model, target, code] = GetParam();
  expectNoSpillsStackOrCalls(kernelOfCut(
      test::realConfig(model), {.target = findTarget(target), .quantize = quant::parseCode(code)}));
}

INSTANTIATE_TEST_SUITE_P(Some, Presets,
                         Values(std::tuple("qwen3-30b-a3b", "h100", ""),
                                std::tuple("gemma-2-2b", "h100", ""),
                                std::tuple("qwen3-8b", "h100", "int4"),
                                std::tuple("qwen3-8b", "l4", "int8")));
INSTANTIATE_TEST_SUITE_P(Full, Presets,
                         testing::ValuesIn(test::pairwise<std::string, std::string, std::string>(
                             {"qwen3-8b", "qwen3-30b-a3b"}, {"h100", "b200", "l4"},
                             {"int4", "int8", "fp8"})));
// These load weights directly, which leaves int4 the fewest registers.
INSTANTIATE_TEST_SUITE_P(FullDirect, Presets,
                         Values(std::tuple("qwen3-8b", "a100", "int4"),
                                std::tuple("qwen3-8b", "rtx5090", "int4")));

TEST(FullExchanges, HaveNoSpillsStackOrCalls) {
  for (int64_t gpus : {2, 8})
    expectNoSpillsStackOrCalls(kernelOfCut(test::realConfig("qwen3-8b"), {.gpus = gpus}));
}

using PublicConfigs = testing::TestWithParam<size_t>;

/// Each is proved for every target, and compiled for one in turn.
TEST_P(PublicConfigs, FitAndHaveNoSpillsStackOrCalls) {
  const Target &target = builtInTargets()[GetParam()];
  // The external configs include those of the presets.
  std::filesystem::directory_iterator folder(
      test::externalCase("configs").value_or(test::sourcePath("models/shapes")));
  size_t turn = 0;
  for (const std::filesystem::path &file : std::set<std::filesystem::path>(folder, {})) {
    if (file.extension() != ".json")
      continue;
    SCOPED_TRACE(file.string());
    Compilation cut = cutOf(JsonValue::load(file), {.target = target});
    if (turn++ % builtInTargets().size() == GetParam())
      expectNoSpillsStackOrCalls(cut.build().kernel);
    else
      proveRunnable(cut.program());
  }
}

INSTANTIATE_TEST_SUITE_P(Full, PublicConfigs, testing::Range<size_t>(0, builtInTargets().size()),
                         [](const auto &info) {
                           std::string name = builtInTargets()[info.param].name;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

/// Has test/reference/wide_cut.py make a cut, once.
const std::filesystem::path &wideCut(const std::string &model, const std::string &python) {
  static std::map<std::string, test::ScratchFolder> folders;
  auto [entry, isNew] = folders.try_emplace(model);
  std::string command = fmt::format("'{}' '{}' {} '{}'", python,
                                    test::sourcePath("test/reference/wide_cut.py").string(), model,
                                    entry->second.path().string());
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (isNew && std::system(command.c_str()) != 0)
    throw Failure("{} failed", command);
  return entry->second.path();
}

using WideCuts = testing::TestWithParam<Build>;

TEST_P(WideCuts, MatchTransformersWithTheSameBitsAtEveryRowCount) {
  const char *python = std::getenv("MPK_REFERENCE_PYTHON");
  if (!python)
    GTEST_SKIP() << "MPK_REFERENCE_PYTHON does not name a Python with transformers";
  constexpr int64_t kCached = 4096;
  auto [model, target, loads] = GetParam();
  const std::filesystem::path &folder = wideCut(model, python);
  JsonValue expected = JsonValue::load(folder / "expected.json");
  std::vector<int32_t> ids = cli::idsOf(expected.at("ids"));
  test::Rig rig(folder, with(loads, {.target = findTarget(target)}), std::nullopt);
  WeightStore cache = WeightStore::open(folder / "cache.safetensors");

  auto score = [&](size_t rows, size_t chunk) {
    Instance instance = rig.instance({.positions = kCached + std::ssize(ids)});
    for (int layer : {0, 1})
      for (const char *part : {"key", "value"})
        instance.fillCache(fmt::format("attention.{}.{}_cache", layer, part),
                           cache.find(fmt::format("{}s.{}", part, layer))->bytes);
    return Group(instance).score(std::span(ids).first(rows), kCached, chunk);
  };
  std::vector<float> logits = score(64, 64);
  std::vector<float> reference = readNpy(folder / "logits.npy").values;
  std::vector<JsonValue> bounds = expected.at("bf16_error_by_row").elements();
  size_t width = rig.artifact.program.logitsWidth();
  for (size_t row = 0; row < ids.size(); ++row)
    EXPECT_LE(cli::relativeError(std::span(logits).subspan(row * width, width),
                                 std::span(reference).subspan(row * width, width)),
              bounds[row].number())
        << "row " << row;
  for (auto [rows, chunk] : {std::pair(3, 1), {16, 8}, {20, 17}})
    EXPECT_TRUE(std::ranges::equal(score(rows, chunk), std::span(logits).first(rows * width)))
        << chunk;
}

TEST_P(WideCuts, MatchTransformersOnPromptsWithTheSameBitsForEveryChunk) {
  const char *python = std::getenv("MPK_REFERENCE_PYTHON");
  if (!python)
    GTEST_SKIP() << "MPK_REFERENCE_PYTHON does not name a Python with transformers";
  auto [model, target, loads] = GetParam();
  const std::filesystem::path &folder = wideCut(model, python);
  JsonValue expected = JsonValue::load(folder / "prompt.json");
  std::vector<int32_t> ids = cli::idsOf(expected.at("ids"));
  std::vector<int32_t> rows = cli::idsOf(expected.at("rows"));
  // The longest prompt takes the virtual GPU minutes, and far more with `mma.sync`.
  if (target != "h100")
    rows.pop_back();
  test::Rig rig(folder, with(loads, {.target = findTarget(target)}), std::nullopt);
  auto logitsOf = [&](size_t count, int64_t chunk) {
    int64_t length = rows[count - 1] + 1;
    return test::promptLogits(rig.group({.positions = length}), std::span(ids).first(length), chunk,
                              std::vector<int64_t>(rows.begin(), rows.begin() + count));
  };
  std::vector<float> logits = logitsOf(rows.size(), 2048);
  std::vector<float> reference = readNpy(folder / "prompt.npy").values;
  std::vector<JsonValue> bounds = expected.at("bf16_error_by_row").elements();
  size_t width = rig.artifact.program.logitsWidth();
  for (size_t index = 0; index < rows.size(); ++index)
    EXPECT_LE(cli::relativeError(std::span(logits).subspan(index * width, width),
                                 std::span(reference).subspan(index * width, width)),
              bounds[index].number())
        << "row " << rows[index];
  for (auto [count, chunk] : {std::pair(1, 1), {2, 65}, {3, 777}})
    EXPECT_TRUE(std::ranges::equal(logitsOf(count, chunk), std::span(logits).first(count * width)))
        << chunk;
}

// Each shard of the test makes one cut.
INSTANTIATE_TEST_SUITE_P(Full, WideCuts,
                         Values(Build("qwen3-8b", "h100", Loads::Ring),
                                Build("llama-3.2-1b", "h100", Loads::Direct),
                                Build("qwen3-8b", "l4", Loads::Direct),
                                Build("llama-3.2-1b", "rtx5090", Loads::Ring)));

} // namespace
} // namespace mpk
