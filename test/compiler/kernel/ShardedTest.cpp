// One model on several checked virtual GPUs, of which one is starved.

#include "runtime/tasks/Proof.h"
#include "test/compiler/kernel/Evaluated.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"
#include "tools/measure/FaultInjection.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <regex>

namespace mpk {
namespace {

using testing::HasSubstr, testing::ThrowsMessage;

struct Case {
  std::string folder;
  int64_t gpus;
};

test::Rig rigOf(const Case &given) {
  return {test::sourcePath("test/data/" + given.folder),
          {.workers = 2, .maxRows = 8, .precise = true, .gpus = given.gpus},
          vgpu::Checking{1 + 2 * given.folder.size()}};
}

Request requestOf(const std::string &folder, int64_t tokens) {
  JsonValue expected = JsonValue::load(test::sourcePath("test/data/" + folder) / "expected.json");
  return {.prompt = cli::idsOf(expected.at("prompt")), .maxTokens = tokens};
}

using Sharded = testing::TestWithParam<Case>;

TEST_P(Sharded, GeneratesAsTransformersDoes) {
  constexpr int64_t kTokens = 3;
  std::filesystem::path folder = test::sourcePath("test/data/" + GetParam().folder);
  test::Rig rig = rigOf(GetParam());
  Request request = requestOf(GetParam().folder, kTokens);
  GenerationResult result = generate(rig.group({.positions = request.positions()}), request);

  std::vector<int32_t> tokens = cli::idsOf(JsonValue::load(folder / "expected.json").at("tokens"));
  tokens.resize(kTokens);
  EXPECT_EQ(result.tokens, tokens);
  std::vector<float> logits = readNpy(folder / "logits.npy").values;
  logits.resize(result.logits.values.size());
  EXPECT_LT(cli::relativeError(result.logits.values, logits), 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Some, Sharded,
                         testing::Values(Case{"checkpoints/qwen3-odd", 2},
                                         Case{"checkpoints/gpt2-bare-v4", 8},
                                         Case{"checkpoints/gpt-neox-parallel-v4", 3},
                                         Case{"checkpoints/qwen3-moe-37-v4", 8},
                                         Case{"quantized/awq-qwen3-moe", 2},
                                         Case{"quantized/gptq-act-order-qwen2", 4}));

/// The counts of GPUs take turns, so that each family's checkpoints have several.
std::vector<Case> everyCheckpoint() {
  std::set<std::string> folders;
  for (std::string kind : {"checkpoints", "quantized"})
    for (const auto &entry :
         std::filesystem::directory_iterator(test::sourcePath("test/data/" + kind)))
      if (entry.is_directory())
        folders.insert(kind / entry.path().filename());
  std::vector<Case> cases;
  cases.reserve(folders.size());
  for (const std::string &folder : folders)
    cases.push_back({folder, 2 << cases.size() % 3});
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Full, Sharded, testing::ValuesIn(everyCheckpoint()));

CompileOptions randomSharding(uint64_t seed) {
  CompileOptions options = test::randomOptions(seed);
  options.gpus = int64_t(2 + seed % 7);
  options.workers = std::min<int64_t>(options.workers, 3);
  if (seed % 5 >= 2)
    options.quantize = quant::Code(seed % 5 - 2);
  return options;
}

TEST(ShardedSchedules, AreSafeAndNeedEachSystemEvent) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    auto module = test::makeRandomGraph(context, seed);
    Program program =
        test::lowered(test::jsonOf(test::modelOf(*module)), nullptr, randomSharding(seed))
            .program();
    CheckedProgram checked = proveRunnable(program);
    // Nothing can stand in for the last exchange.
    std::set<uint32_t> &shared = program.plans.back().systemEvents;
    shared.erase(std::prev(shared.end()));
    EXPECT_THAT(verifyProgram(checked).message, HasSubstr("has GPU scope"));
  }
}

using RandomSharded = testing::TestWithParam<int>;

TEST_P(RandomSharded, GraphMatchesTheEvaluator) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = test::makeRandomGraph(context, GetParam());
  CompileOptions options = randomSharding(GetParam());
  test::expectRight(test::modelOf(*module), options, std::min<int64_t>(2 * options.maxRows + 1, 20),
                    std::min<int64_t>(options.maxRows, 7));
}

INSTANTIATE_TEST_SUITE_P(Some, RandomSharded, testing::Values(14, 21, 22));
INSTANTIATE_TEST_SUITE_P(Full, RandomSharded, testing::Range(30, 40));

TEST(Shares, OfRoundedWeightsHaveTheCodesOfTheWhole) {
  // Shares start at 96 and 160 columns, inside groups of 128.
  test::expectRight(
      R"({"model_type": "llama", "dtype": "bfloat16", "hidden_size": 70,
                        "intermediate_size": 300, "num_attention_heads": 5, "head_dim": 32,
                        "num_key_value_heads": 1, "num_hidden_layers": 1, "vocab_size": 77,
                        "tie_word_embeddings": true})",
      {.workers = 2, .maxRows = 8, .precise = true, .quantize = quant::Code::Int4, .gpus = 2}, 9,
      5);
}

TEST(Shares, AreAllThatAGpuHolds) {
  auto weightBytes = [](const char *model, int64_t gpus) {
    nlohmann::json config = test::realConfig(model).raw();
    config["num_hidden_layers"] = 2;
    return double(test::lowered(JsonValue::parse(config.dump(), model), nullptr, {.gpus = gpus})
                      .program()
                      .bytesOfKind(BufferKind::Weight));
  };
  for (const char *model : {"qwen3-8b", "llama-3.2-1b", "mixtral-8x7b"})
    EXPECT_NEAR(weightBytes(model, 8) * 8 / weightBytes(model, 1), 1, 0.001) << model;
}

class TwoGpus : public testing::Test {
protected:
  static const test::Rig &rig() {
    static const test::Rig made = rigOf({"checkpoints/llama", 2});
    return made;
  }
};

TEST_F(TwoGpus, CountersSurviveWrapAround) {
  Group group = rig().group({.positions = 6});
  std::vector<int32_t> tokens = {3, 1, 4, 1, 5, 9};
  std::vector<float> logits = group.score(tokens, 0, 6);
  for (const Instance *rank : group.ranks())
    rank->reset(UINT32_MAX / 2 - 2);
  EXPECT_TRUE(group.score(tokens, 0, 1) == logits);
}

TEST_F(TwoGpus, TheSanitizerCatchesEachNarrowedScope) {
  const std::string &ptx = rig().artifact.kernel.ptx;
  std::regex instruction(R"((fence\.acq_rel|ld\.acquire|red\.relaxed)\.sys)");
  std::map<std::string, int> caught;
  for (std::sregex_iterator match(ptx.begin(), ptx.end(), instruction), end; match != end;
       ++match) {
    // Every task has its own copies of the acquire, so those go together.
    bool isAcquire = match->str(1) == "ld.acquire";
    if (isAcquire && caught.contains(match->str(1)))
      continue;
    Artifact mutant = rig().artifact;
    if (isAcquire)
      mutant.kernel.ptx =
          std::regex_replace(ptx, std::regex(R"(ld\.acquire\.sys)"), "ld.acquire.gpu");
    else
      mutant.kernel.ptx.replace(match->position() + match->length() - 3, 3, "gpu");
    // A fault ends a context, so these are not the rig's GPUs.
    Gpu gpu = Gpu::makeVirtual(mutant.program.options.target, vgpu::Checking{77});
    try {
      generate(Group(Devices(gpu.withSiblings(2)), mutant, &rig().weights, {.positions = 4}),
               {.prompt = {1, 2}, .maxTokens = 2});
    } catch (const Failure &failure) {
      EXPECT_THAT(failure.what(), testing::AnyOf(HasSubstr("race"), HasSubstr("scope too narrow")));
      ++caught[match->str(1)];
    }
  }
  // A send, a GPU's readiness and the first one's plan. The fence of readiness is for workers that
  // send nothing, of which there is none here.
  EXPECT_THAT(caught,
              testing::ElementsAre(std::pair("fence.acq_rel", 2), std::pair("ld.acquire", 1),
                                   std::pair("red.relaxed", 3)));
}

TEST_F(TwoGpus, AStalledRankEndsBothAndTheyRecover) {
  Gpu gpu = Gpu::makeVirtual(rig().artifact.program.options.target);
  Group group(Devices(gpu.withSiblings(2)), rig().artifact, &rig().weights,
              {.positions = 4, .waitLimit = std::chrono::seconds(1)});
  Request request{.prompt = {1, 2}, .maxTokens = 2};
  std::vector<int32_t> tokens = generate(group, request).tokens;

  const Plan &plan = rig().artifact.program.planFor(1);
  uint32_t event = plan.events.size() - 1;
  while (plan.systemEvents.contains(event))
    --event;
  loseSignal(*group.ranks()[1], event);
  EXPECT_THAT(
      [&] { generate(group, request); },
      ThrowsMessage<Failure>(testing::AllOf(HasSubstr("on rank"), HasSubstr("waited over"))));
  EXPECT_EQ(generate(group, request).tokens, tokens);
}

} // namespace
} // namespace mpk
