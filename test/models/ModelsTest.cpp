// Whole checkpoints and published configs.

#include "passes/graph/Fusion.h"
#include "runtime/formats/Npy.h"
#include "test/evaluator/Evaluator.h"
#include "test/models/Importing.h"

namespace fs = std::filesystem;
using nlohmann::json;

namespace mpk::test {
namespace {

Rows loadRows(const fs::path &file) {
  FloatArray array = readNpy(file);
  Rows rows;
  for (auto row = array.values.begin(); row != array.values.end(); row += array.shape[1])
    rows.emplace_back(row, row + array.shape[1]);
  return rows;
}

class Models : public Importing {
protected:
  void expectTransformersLogits(const fs::path &checkpoint) {
    SCOPED_TRACE(checkpoint);
    json run = json::parse(readFile(checkpoint / "expected.json"));
    std::vector<int32_t> tokens = run["prompt"];
    tokens.insert(tokens.end(), run["tokens"].begin(), run["tokens"].end() - 1);
    Rows expected = loadRows(checkpoint / "logits.npy");
    WeightStore weights = WeightStore::open(checkpoint);
    Module module = importText(readFile(checkpoint / "config.json"), &weights);
    auto error = [&] {
      Rows logits = evaluate(modelOf(*module), weights, tokens);
      return relativeError(Rows(logits.end() - expected.size(), logits.end()), expected);
    };
    EXPECT_LT(error(), 1e-5);
    graph::fuse(modelOf(*module));
    EXPECT_LT(error(), 1e-5);
  }

  /// Returns how many checkpoints the folder has.
  int expectAllTransformersLogits(const fs::path &folder) {
    int count = 0;
    for (const auto &entry : fs::directory_iterator(folder)) {
      if (entry.is_directory()) {
        expectTransformersLogits(entry.path());
        ++count;
      }
    }
    return count;
  }
};

TEST_F(Models, MatchTransformers) {
  EXPECT_GE(expectAllTransformersLogits(sourcePath("test/data/checkpoints")), 27);
}

TEST_F(Models, MatchTransformersWhenQuantised) {
  EXPECT_GE(expectAllTransformersLogits(sourcePath("test/data/quantized")), 10);
}

TEST_F(Models, MatchTransformersOnExternalCases) {
  auto cases = externalCase("checkpoints");
  if (!cases)
    GTEST_SKIP() << "the external cases are absent";
  EXPECT_GE(expectAllTransformersLogits(*cases), 16);
}

TEST_F(Models, AConfigAloneGivesTheSameGraph) {
  for (const auto &entry : fs::directory_iterator(sourcePath("test/data/checkpoints"))) {
    if (!entry.is_directory())
      continue;
    WeightStore weights = WeightStore::open(entry.path());
    std::string config = readFile(entry.path() / "config.json");
    bool hasUsualNames =
        !weights.find("wte.weight") && !weights.find("model.layers.0.mlp.experts.down_proj");
    EXPECT_EQ(print(importText(config, &weights)) == print(importText(config)), hasUsualNames)
        << entry.path();
  }
}

TEST_F(Models, PublishedConfigsImportAndAgreeWithThePresets) {
  auto cases = externalCase("configs");
  if (!cases)
    GTEST_SKIP() << "the external cases are absent";
  const std::map<std::string, std::string> kPresets = {{"Qwen3-30B-A3B", "qwen3-30b-a3b"},
                                                       {"Mixtral-8x7B-v0.1", "mixtral-8x7b"},
                                                       {"gemma-2-2b-it", "gemma-2-2b"},
                                                       {"Phi-4-mini-instruct", "phi-4-mini"}};
  size_t compared = 0;
  for (const auto &entry : fs::directory_iterator(*cases)) {
    if (entry.path().extension() != ".json")
      continue;
    Module published = importText(readFile(entry.path()));
    if (auto preset = kPresets.find(entry.path().stem()); preset != kPresets.end()) {
      std::string shape = readFile(sourcePath("models/shapes/" + preset->second + ".json"));
      EXPECT_TRUE(print(published) == print(importText(shape))) << preset->second;
      ++compared;
    }
  }
  EXPECT_EQ(compared, kPresets.size());
}

TEST_F(Models, PublishedConfigsFuseToSevenOpsALayer) {
  auto cases = externalCase("configs");
  if (!cases)
    GTEST_SKIP() << "the external cases are absent";
  for (std::string name :
       {"Llama-3.1-70B", "Llama-3.1-8B", "Llama-3.2-1B", "Mistral-7B-v0.1", "Mistral-7B-v0.3",
        "Qwen2.5-0.5B", "Qwen2.5-7B-Instruct", "Qwen3-0.6B", "Qwen3-1.7B", "Qwen3-8B",
        "SmolLM2-135M-Instruct", "TinyLlama-1.1B-Chat-v1.0"}) {
    std::string config = readFile(*cases / (name + ".json"));
    int layers = json::parse(config)["num_hidden_layers"];
    Module module = importText(config);
    graph::fuse(modelOf(*module));
    std::map<std::string, int> counts;
    for (mlir::Operation &op : modelOf(*module).getBody()->without_terminator())
      if (!mlir::isa<graph::TokensOp, graph::WeightOp>(op))
        ++counts[op.getName().stripDialect().str()];
    EXPECT_EQ(counts, (decltype(counts){
                          {"embedding", 1}, {"attention", layers}, {"linear", 6 * layers + 1}}))
        << name;
  }
}

} // namespace
} // namespace mpk::test
