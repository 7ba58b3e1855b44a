// Steps of the prompt plan with many rows, on the checked virtual GPU.

#include "models/Models.h"
#include "runtime/device/tasks/TiledLayout.h"
#include "test/compiler/kernel/Evaluated.h"
#include "test/compiler/kernel/PtxMutants.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <random>

namespace mpk {
namespace {

using Json = nlohmann::json;

struct Case {
  const char *name;
  /// Changes to a small Qwen3.
  const char *config;
  const char *target;
  int64_t workers;
  int64_t length;
  CompileOptions options = {};
  bool forcesMmaSync = false;
};

std::ostream &operator<<(std::ostream &stream, const Case &given) { return stream << given.name; }

JsonValue configOf(const char *changes) {
  Json config = Json::parse(R"({"model_type": "qwen3", "dtype": "bfloat16", "hidden_size": 136,
      "intermediate_size": 200, "num_attention_heads": 4, "num_key_value_heads": 2,
      "head_dim": 32, "num_hidden_layers": 2, "vocab_size": 99})");
  config.update(Json::parse(changes));
  return JsonValue::parse(config.dump(), "config");
}

/// A model with random weights, and what float64 makes of some rows of a random prompt.
class Prompted {
public:
  explicit Prompted(const Case &given) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    auto module = importCheckpoint(context, configOf(given.config), nullptr);
    graph::ModelOp model = test::modelOf(*module);
    test::writeRandomWeights(model, 1, folder / "model.safetensors");

    CompileOptions options = given.options;
    options.target = findTarget(given.target);
    options.workers = given.workers;
    if (given.forcesMmaSync)
      options.tuning.set("wgmma", 0);
    rig.emplace(test::jsonOf(model), folder.path(), options);
    tokens = test::makeRandomTokens(model, given.length, 2);
    std::vector<test::Row> all = test::evaluate(model, rig->weights, tokens, options.quantize);
    for (int64_t row = (given.length - 1) % kSpacing; row < given.length; row += kSpacing) {
      outputs.push_back(row);
      expected.insert(expected.end(), all[row].begin(), all[row].end());
    }
  }

  std::vector<float> logits(int64_t chunk) const {
    return test::promptLogits(rig->group({.positions = std::ssize(tokens)}), tokens, chunk,
                              outputs);
  }

  /// A prime, so that the outputs fall on all places of a tile.
  static constexpr int64_t kSpacing = 17;

  test::ScratchFolder folder;
  std::optional<test::Rig> rig;
  std::vector<int32_t> tokens;
  std::vector<int64_t> outputs;
  std::vector<float> expected;
};

using Prompts = testing::TestWithParam<Case>;

TEST_P(Prompts, MatchTheEvaluatorWithTheSameBitsForEveryChunk) {
  const Case &given = GetParam();
  Prompted prompted(given);
  std::vector<float> whole = prompted.logits(given.length);
  EXPECT_LT(cli::relativeError(whole, prompted.expected), given.options.precise ? 1e-4 : 0.025);
  for (int64_t chunk : {given.length / 2 - 3, int64_t(65)})
    EXPECT_TRUE(prompted.logits(chunk) == whole) << chunk;

  bool hasWgmma = prompted.rig->artifact.kernel.ptx.find("wgmma.mma_async") != std::string::npos;
  EXPECT_EQ(hasWgmma, findTarget(given.target).arch == 90 && !given.forcesMmaSync);
  // Only loaders have registers to give.
  EXPECT_EQ(prompted.rig->artifact.kernel.ptx.find("setmaxnreg") != std::string::npos,
            hasWgmma && test::loadsOf(prompted.rig->artifact.program) == test::Loads::Ring);
}

constexpr const char *kExperts = R"({"model_type": "qwen3_moe", "num_experts": 5,
    "num_experts_per_tok": 5, "moe_intermediate_size": 72, "num_hidden_layers": 1})";
/// A near tie between experts could fall either way without `precise`.
constexpr const char *kChosenExperts = R"({"model_type": "qwen3_moe", "num_experts": 11,
    "num_experts_per_tok": 3, "moe_intermediate_size": 40, "num_hidden_layers": 1})";
constexpr const char *kWindow = R"({"model_type": "mistral", "sliding_window": 70, "head_dim": 80,
    "num_attention_heads": 3, "num_key_value_heads": 1})";
constexpr const char *kWideHeads = R"({"model_type": "gemma2", "head_dim": 256,
    "num_attention_heads": 2, "num_key_value_heads": 1, "sliding_window": 100})";

INSTANTIATE_TEST_SUITE_P(
    Some, Prompts,
    testing::Values(
        Case{"wgmma", R"({"head_dim": 128})", "h100", 3, 333},
        Case{"mma_sync", kWindow, "h100", 2, 290, {}, true},
        Case{"experts", kExperts, "h100", 3, 210},
        Case{"int4_two_gpus", "{}", "l4", 2, 150, {.quantize = quant::Code::Int4, .gpus = 2}}),
    testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(
    Full, Prompts,
    testing::Values(
        Case{"many_tiles", R"({"intermediate_size": 2200})", "h100", 1, 1000},
        Case{"many_tiles_mma_sync", R"({"intermediate_size": 2200})", "a100", 1, 600},
        Case{"many_tiles_int8",
             R"({"intermediate_size": 2200})",
             "h100",
             1,
             600,
             {.quantize = quant::Code::Int8}},
        Case{
            "precise_int4", "{}", "a100", 3, 260, {.precise = true, .quantize = quant::Code::Int4}},
        Case{"every_sm", "{}", "h100", 132, 700}, Case{"window", kWindow, "h100", 5, 515},
        Case{"wide_heads", kWideHeads, "h100", 3, 300},
        Case{"wide_heads_l4", kWideHeads, "l4", 3, 300, {.precise = true}},
        Case{"f16", R"({"dtype": "float16", "attention_bias": true})", "h100", 4, 260},
        Case{"f32", R"({"dtype": "float32"})", "a100", 4, 260},
        Case{"precise", "{}", "h100", 3, 260, {.precise = true}},
        Case{"fp8", R"({"hidden_size": 333})", "h100", 3, 260, {.quantize = quant::Code::Fp8}},
        Case{"strided", "{}", "h100", 3, 200, {.stridedWeights = true}},
        Case{"chosen_experts", kChosenExperts, "h100", 7, 400, {.precise = true}},
        Case{"experts_b200", kExperts, "b200", 4, 300, {.quantize = quant::Code::Int8}},
        Case{"experts_two_gpus", kExperts, "h100", 2, 200, {.gpus = 2}}),
    testing::PrintToStringParamName());

/// What checked mode says of a prompt, or nothing.
std::string reportOf(const Prompted &prompted, const Artifact &artifact, uint64_t seed) {
  Device device(Gpu::makeVirtual(artifact.program.options.target, vgpu::Checking{seed}));
  try {
    Group group(device, artifact, &prompted.rig->weights,
                {.positions = std::ssize(prompted.tokens)});
    test::promptLogits(group, prompted.tokens, std::ssize(prompted.tokens), prompted.outputs);
  } catch (const Failure &error) {
    return error.what();
  }
  return "";
}

enum class Products { Wgmma, MmaSync, Converted };
using PromptMutants = testing::TestWithParam<Products>;

TEST_P(PromptMutants, AreCaught) {
  CompileOptions options{.maxRows = 16};
  if (GetParam() == Products::Converted)
    options.quantize = quant::Code::Int4;
  // The products go round their slots more than once, and attention takes two tiles.
  Prompted prompted({"",
                     R"({"hidden_size": 64, "intermediate_size": 704, "num_hidden_layers": 1,
                             "num_attention_heads": 1, "num_key_value_heads": 1})",
                     "h100", 2, 140, options, GetParam() == Products::MmaSync});
  const Artifact &sound = prompted.rig->artifact;
  // A finding ends its context, and the rig holds on to that of seed 0.
  for (uint64_t seed : {1, 2})
    EXPECT_EQ(reportOf(prompted, sound, seed), "");

  const std::map<Products, std::vector<std::string>> sites = {
      {Products::Wgmma,
       {"TiledStages.cuh pass: drop bar.sync", "TiledStages.cuh awaitPhase: skip mbarrier wait",
        "TiledStages.cuh start: drop fence", "TiledSums.cuh addStages: drop wgmma fence",
        "TiledSums.cuh addStages: drop wgmma commit", "TiledSums.cuh addStages: drop wgmma wait",
        "TiledSums.cuh addStages #2: drop wgmma wait", "Stage.cuh total: drop bar.sync",
        "PromptAttentionInputs.cuh await: drop fence",
        "PromptAttentionProducts.cuh finish: drop wgmma commit",
        "PromptAttentionProducts.cuh finish: drop wgmma wait"}},
      {Products::MmaSync,
       {"TiledStages.cuh awaitPhase: skip mbarrier wait", "TiledStages.cuh fill: drop commit_group",
        "PromptAttentionInputs.cuh await: drop cp.async wait",
        "PromptAttentionInputs.cuh await: drop bar.sync"}},
      {Products::Converted,
       {"TiledStages.cuh fill: drop commit_group", "TiledStages.cuh convert: drop fence"}}};
  std::vector<test::Mutant> mutants = test::findMutants(sound.kernel.ptx);
  for (const std::string &site : sites.at(GetParam())) {
    // All copies of the statement go, as they would if it were missing from the source.
    Artifact mutated = sound;
    for (const test::Mutant &mutant : mutants)
      if (mutant.site == site)
        mutated.kernel.ptx = mutant.applyTo(mutated.kernel.ptx);
    EXPECT_TRUE(mutated.kernel.ptx != sound.kernel.ptx) << site;
    std::string report = reportOf(prompted, mutated, 1);
    EXPECT_THAT(report.empty() ? reportOf(prompted, mutated, 2) : report,
                testing::HasSubstr("interleaving"))
        << site;
  }
}

INSTANTIATE_TEST_SUITE_P(All, PromptMutants,
                         testing::Values(Products::Wgmma, Products::MmaSync, Products::Converted));

TEST(SmallTargets, TakeConvertedWeightsWithoutWgmma) {
  CompileOptions options{.target = {"small", 90, 2, 101376, 1 << 30},
                         .quantize = quant::Code::Int4};
  Program program = test::lowered(configOf(kExperts), nullptr, options).program();
  for (const Operator &op : program.plans.back().operators)
    if (op.parameters.contains("stage_bytes") && op.operand("blocks"))
      EXPECT_FALSE(op.parameters.contains("wgmma")) << op.name;
  EXPECT_TRUE(CheckedProgram(program).usesWarpgroups());
}

TEST(ColumnCuts, CoverEachColumnOnceInNoMoreRoundsThanWholeTiles) {
  int narrowed = 0;
  for (uint32_t trial = 0; trial < 20000; ++trial) {
    std::mt19937 random(trial);
    device::TiledLayout layout = {};
    layout.isGated = random() % 2 != 0;
    layout.fewestHalfRows = (1 + random() % 2) * device::kBoxUnit;
    device::TileShape shape = device::TiledLayout::shapeOf(random() % device::TiledLayout::kShapes);
    device::TileShape narrow{shape.down, shape.across, shape.halfRows - device::kBoxUnit};
    uint32_t rowBlocks = 1 + random() % 32;
    uint32_t width = 1 + random() % 15000;
    uint32_t members = 1 + random() % 148;
    auto [wide, blocks] = layout.cutFor(shape, rowBlocks, width, members);
    auto columnsOf = [&](uint32_t count) {
      return std::min(count, wide) * shape.columns(layout.isGated) +
             (count - std::min(count, wide)) * narrow.columns(layout.isGated);
    };
    ASSERT_GE(columnsOf(blocks), width) << trial;
    ASSERT_LT(columnsOf(blocks - 1), width) << trial;
    ASSERT_LE(device::divideUp(rowBlocks * blocks, members),
              device::divideUp(rowBlocks * device::divideUp(width, shape.columns(layout.isGated)),
                               members))
        << trial;
    narrowed += wide != 0 && wide < blocks;
  }
  EXPECT_GT(narrowed, 1000);
}

} // namespace
} // namespace mpk
