// Faults that other persistent kernels have had, each at the sizes that showed it there.

#include "models/Models.h"
#include "test/compiler/kernel/Evaluated.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"
#include "tools/measure/Benchmark.h"
#include "tools/measure/Synthetic.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <numeric>

namespace mpk {
namespace {

using nlohmann::json;
using test::Loads;

constexpr double kPreciseBound = 1e-4;

/// One small layer, but for `changes`.
std::string configWith(const json &changes) {
  json config = {{"model_type", "llama"},  {"dtype", "bfloat16"},
                 {"hidden_size", 32},      {"intermediate_size", 40},
                 {"num_hidden_layers", 1}, {"num_attention_heads", 1},
                 {"head_dim", 32},         {"num_key_value_heads", 1},
                 {"vocab_size", 77},       {"max_position_embeddings", 4096}};
  config.update(changes);
  return config.dump();
}

/// A config with random weights, compiled for a virtual GPU that checks nothing.
class Model {
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  test::ScratchFolder folder;

  const std::filesystem::path &writeWeights() const {
    test::writeRandomWeights(test::modelOf(*module), 1, folder / "model.safetensors");
    return folder.path();
  }

public:
  Model(const json &changes, const CompileOptions &options)
      : module(importCheckpoint(context, JsonValue::parse(configWith(changes), "config"), nullptr)),
        rig(test::jsonOf(test::modelOf(*module)), writeWeights(), options, std::nullopt) {}

  std::vector<int32_t> someTokens(size_t count) const {
    return test::makeRandomTokens(test::modelOf(*module), count, count);
  }

  /// Of the worst of the last rows, which are those that `logits` has.
  double errorOf(std::span<const float> logits, const std::vector<int32_t> &tokens) const {
    test::Rows expected = test::evaluate(test::modelOf(*module), rig.weights, tokens);
    size_t width = expected.front().size();
    double worst = logits.empty() ? INFINITY : 0;
    for (auto row = expected.end() - logits.size() / width; row != expected.end(); ++row) {
      double error =
          test::relativeError({test::Row(logits.begin(), logits.begin() + width)}, {*row});
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
      logits = logits.subspan(width);
    }
    return worst;
  }

  test::Rig rig;
};

struct Sizes {
  int workers;
  int hidden;
  int heads;
  int kvHeads;
  int headSize;
};

using UnroundSizes = testing::TestWithParam<Sizes>;

TEST_P(UnroundSizes, MatchTheEvaluator) {
  auto [workers, hidden, heads, kvHeads, headSize] = GetParam();
  test::expectRight(configWith({{"hidden_size", hidden},
                                {"num_attention_heads", heads},
                                {"num_key_value_heads", kvHeads},
                                {"head_dim", headSize}}),
                    {.workers = workers, .maxRows = 8}, 3, 2);
}

// GraphKernelTest has a hidden size of 2,560 and an intermediate size of 17,408.
INSTANTIATE_TEST_SUITE_P(Some, UnroundSizes,
                         testing::Values(Sizes{1, 100, 20, 20, 40}, Sizes{7, 576, 8, 1, 256},
                                         Sizes{132, 5120, 1, 1, 96}));

TEST(Biases, AreAlignedInALayerOfQwen25On58Workers) {
  json layer = test::realConfig("qwen2.5-0.5b").raw();
  layer.update({{"num_hidden_layers", 1}, {"vocab_size", 77}});
  Model model(layer, {.target = findTarget("l4"), .workers = 58, .maxRows = 8, .precise = true});
  ASSERT_TRUE(model.rig.weights.find("model.layers.0.self_attn.k_proj.bias"));
  std::vector<int32_t> tokens = model.someTokens(3);
  EXPECT_LT(model.errorOf(model.rig.group({.positions = 3}).score(tokens, 0, 2), tokens),
            kPreciseBound);
}

/// With bulk copies, whose barriers count bytes, and without.
using RingTails = testing::TestWithParam<const char *>;

TEST_P(RingTails, GiveTheSameBitsAtEveryBatchSize) {
  // Every matrix takes the ring. None is whole tiles for each worker, nor are rows whole slots.
  Model model({{"hidden_size", 96}, {"intermediate_size", 160}},
              with(Loads::Ring, {.target = findTarget(GetParam()), .workers = 3}));
  ASSERT_EQ(test::loadsOf(model.rig.artifact.program), Loads::Ring);
  std::vector<int32_t> tokens = model.someTokens(device::kMaxRows);
  Instance instance = model.rig.instance({.positions = 1, .sequences = device::kMaxRows});
  std::vector<float> widest;
  for (int64_t rows = device::kMaxRows; rows > 0; --rows) {
    instance.writeBatchStep(std::span(tokens).first(rows), 0);
    instance.launch();
    Group(instance).finish();
    std::vector<float> logits = instance.readLogits(rows);
    if (widest.empty())
      widest = logits;
    ASSERT_TRUE(std::ranges::equal(logits, std::span(widest).first(logits.size()))) << rows;
  }
  EXPECT_LT(model.errorOf(instance.readLogits(1), {tokens.front()}), 0.025);
}

INSTANTIATE_TEST_SUITE_P(Some, RingTails, testing::Values("h100"));
INSTANTIATE_TEST_SUITE_P(Full, RingTails, testing::Values("a100"));

TEST(Pages, AreAllReadAtLengthsAroundTheirEdges) {
  Model model(json::object(), {.workers = 3, .maxRows = 8, .pageSize = 16, .precise = true});
  for (int64_t length : {63, 64, 65, 200}) {
    std::vector<uint32_t> pages((length + 15) / 16);
    std::iota(pages.rbegin(), pages.rend(), 0);
    Instance instance = model.rig.instance({.positions = length, .pages = pages});
    std::vector<int32_t> prompt = model.someTokens(length);
    GenerationResult result = generate(instance, {.prompt = prompt, .maxTokens = 1});
    EXPECT_LT(model.errorOf(result.logits.values, prompt), kPreciseBound) << length;
  }
}

TEST(Experts, AreRightForSeveralRowsWithSomeUnusedOrAllRowsOnOne) {
  Model model({{"model_type", "mixtral"}, {"num_local_experts", 12}, {"num_experts_per_tok", 1}},
              {.workers = 3, .maxRows = 8, .precise = true});
  // A run of one token attends to equal values, so its rows are equal and choose alike.
  for (const std::vector<int32_t> &tokens : {model.someTokens(8), std::vector<int32_t>(8, 5)})
    for (size_t rows : {1, 2, 8})
      EXPECT_LT(model.errorOf(model.rig.group({.positions = 8}).score(tokens, 0, rows), tokens),
                kPreciseBound)
          << rows;
}

TEST(Prefill, Of2048TokensReadsTheWeightsOnceATile) {
  // With a window, each row reads as much of the cache as any other.
  std::string config = configWith({{"model_type", "mistral"},
                                   {"hidden_size", 256},
                                   {"intermediate_size", 256},
                                   {"vocab_size", 2},
                                   {"sliding_window", 16}});
  Artifact artifact =
      test::lowered(JsonValue::parse(config, "config"), nullptr, {.workers = 1}).build();
  // As instructions ask for them, so that no cache can hide a second reading.
  auto bytesOf = [&](int64_t length, int64_t chunk) {
    Device device(Gpu::makeTimed(artifact.program.options.target));
    Instance instance(device, artifact, nullptr,
                      {.positions = length, .makeWeight = makeRandomWeight});
    generate(instance, {.prompt = std::vector<int32_t>(length, 1), .maxTokens = 1},
             {.prefillChunk = chunk});
    return static_cast<double>(vgpu::takeCounts(device.gpu().handle).requestedBytes);
  };
  // As many rows in 128 steps read the same activations, and the weights at least 128 times. The
  // prompt's 16 tiles of 128 rows can save 112 of those only if each reads them once.
  double saved = 32 * bytesOf(64, 16) - bytesOf(2048, 0);
  EXPECT_NEAR(saved / static_cast<double>(streamedWeightBytes(artifact.program)), 112, 8);
}

} // namespace
} // namespace mpk
