#include "test/compiler/kernel/Evaluated.h"

#include "compiler/json/JsonGraph.h"
#include "models/Models.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace mpk::test {
namespace {

/// Rounding each product's operands to bfloat16 costs about 0.3% an op.
constexpr double kDefaultBound = 0.025;
constexpr double kPreciseBound = 1e-4;

} // namespace

JsonValue jsonOf(graph::ModelOp model) { return JsonValue::parse(writeJsonGraph(model), "graph"); }

CompileOptions randomOptions(uint64_t seed) {
  std::mt19937_64 random(seed);
  auto pick = [&](std::vector<int64_t> values) { return values[random() % values.size()]; };
  CompileOptions options{.target = builtInTargets()[random() % builtInTargets().size()],
                         .workers = pick({1, 2, 3, 7, 16, 58}),
                         .maxRows = pick({1, 8, 9, 24, 64, 64}),
                         .pageSize = pick({1, 5, 16, 256}),
                         .precise = seed % 2 == 0};
  // The rest have the compiler's own choices, which is what most users get.
  if (seed % 3 != 0)
    options.tuning = randomTuning(random);
  return options;
}

float expectRight(graph::ModelOp model, const CompileOptions &options, int64_t length,
                  size_t otherChunk) {
  SCOPED_TRACE(toJson(options).dump());
  ScratchFolder folder;
  writeRandomWeights(model, 1, folder / "model.safetensors");
  Rig rig(jsonOf(model), folder.path(), options,
          vgpu::Checking{options.gpus > 1 ? uint64_t(2 * length + 1) : 0});
  std::vector<int32_t> tokens = makeRandomTokens(model, length, 2);
  std::vector<float> expected;
  for (const Row &row : evaluate(model, rig.weights, tokens, options.quantize))
    expected.insert(expected.end(), row.begin(), row.end());

  std::vector<uint32_t> pages((length + options.pageSize - 1) / options.pageSize);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, std::mt19937(length));
  std::vector<float> logits;
  for (StepKind kind : {StepKind::Prompt, StepKind::Decode}) {
    SCOPED_TRACE(kind == StepKind::Prompt ? "as a prompt" : "as decode");
    logits = rig.group({.positions = length}).score(tokens, 0, options.maxRows, kind);
    EXPECT_LT(cli::relativeError(logits, expected),
              options.precise ? kPreciseBound : kDefaultBound);
    EXPECT_TRUE(
        rig.group({.positions = length, .pages = pages}).score(tokens, 0, otherChunk, kind) ==
        logits);
  }
  return std::ranges::max(logits);
}

void expectRight(const std::string &config, const CompileOptions &options, int64_t length,
                 size_t otherChunk) {
  SCOPED_TRACE(config);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = importCheckpoint(context, JsonValue::parse(config, "config"), nullptr);
  expectRight(modelOf(*module), options, length, otherChunk);
}

} // namespace mpk::test
