#include "compiler/json/JsonGraph.h"

#include "models/Models.h"
#include "passes/graph/Formulas.h"
#include "passes/graph/Fusion.h"
#include "support/Files.h"
#include "test/evaluator/Evaluator.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <mlir/Support/DebugStringHelper.h>
#include <nlohmann/json.hpp>

using nlohmann::json;
using testing::HasSubstr;

namespace mpk::test {
namespace {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

/// Importers select rows with indexing maps, which a formula spells in another way.
void respellDerivedWeights(graph::ModelOp model) {
  for (mlir::Operation &op : llvm::make_early_inc_range(model.getOps())) {
    if (!graph::isGeneric(&op) || graph::hasRows(op.getResult(0)))
      continue;
    graph::FormulaReader reader;
    uint32_t weight = reader.read(&op);
    mlir::OpBuilder builder(&op);
    op.getResult(0).replaceAllUsesWith(graph::createGeneric(
        builder, reader.tensors, weight, [&](uint32_t tensor) { return reader.valueOf(tensor); }));
  }
}

std::string printFused(const Module &module) {
  Module copy = module.get().clone();
  respellDerivedWeights(modelOf(*copy));
  graph::fuse(modelOf(*copy));
  return mlir::debugString(*copy->getOperation());
}

class JsonGraph : public testing::Test {
protected:
  Module read(const std::string &text, const WeightStore *weights = nullptr) {
    return readJsonGraph(context, JsonValue::parse(text, "graph.json"), weights);
  }

  void expectRoundTrips(const Module &module) {
    std::string fused = printFused(module);
    std::string text = writeJsonGraph(modelOf(*module));
    Module back = read(text);
    EXPECT_EQ(printFused(back), fused);
    EXPECT_EQ(writeJsonGraph(modelOf(*back)), text);
    graph::fuse(modelOf(*module));
    EXPECT_EQ(writeJsonGraph(modelOf(*module)), text);
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  json example = json::parse(readFile(sourcePath("models/tiny-decoder.json")));
  std::filesystem::path checkpoint = sourcePath("test/data/checkpoints/llama");
};

TEST_F(JsonGraph, IsRecognisedByItsFormat) {
  EXPECT_TRUE(isJsonGraph(JsonValue::parse(R"({"format": "mpk.graph", "version": 9})", "")));
  for (const char *other : {"{}", "[]", "1", R"({"format": 1})", R"({"format": "pt"})"})
    EXPECT_FALSE(isJsonGraph(JsonValue::parse(other, ""))) << other;
}

TEST_F(JsonGraph, TheExampleIsOneLayerOfItsCheckpoint) {
  json config = json::parse(readFile(checkpoint / "config.json"));
  config["num_hidden_layers"] = 1;
  WeightStore weights = WeightStore::open(checkpoint);
  EXPECT_EQ(printFused(read(example.dump(), &weights)),
            printFused(importCheckpoint(context, JsonValue::parse(config.dump(), ""), nullptr)));
}

TEST_F(JsonGraph, RefusesMistakesWithTheirPlace) {
  json mistakes = json::parse(readFile(sourcePath("test/compiler/json/mistakes.json")));
  ASSERT_FALSE(mistakes.empty());
  for (const json &mistake : mistakes) {
    json changed = example;
    json::json_pointer place(mistake["at"]);
    if (mistake.contains("put"))
      changed[place] = mistake["put"];
    else
      changed[place.parent_pointer()].erase(place.back());
    EXPECT_THAT(refusal([&] { read(changed.dump()); }),
                testing::StartsWith("graph.json: " + mistake["error"].get<std::string>()));
  }
}

TEST_F(JsonGraph, ReportsANewerVersionBeforeItsNewKeys) {
  EXPECT_THAT(refusal([&] { read(R"({"format": "mpk.graph", "version": 3, "inputs": []})"); }),
              HasSubstr("needs a newer mpkc"));
}

TEST_F(JsonGraph, ChecksDeclarationsAgainstStoredWeights) {
  WeightStore weights = WeightStore::open(checkpoint);
  auto refusalWith = [&](const char *key, const json &value) {
    json changed = example;
    changed["weights"][11][key] = value;
    return refusal([&] { read(changed.dump(), &weights); });
  };
  using testing::ContainsRegex;
  EXPECT_THAT(refusalWith("name", "head"), ContainsRegex(R"(\[11\].name: .* no tensor "head")"));
  EXPECT_THAT(refusalWith("dtype", "f16"), ContainsRegex(R"(\[11\].dtype: .* BF16, found "f16")"));
  EXPECT_THAT(refusalWith("shape", {200, 64}),
              ContainsRegex(R"(\[11\].shape: .* \[256, 64\], found \[200, 64\])"));
}

TEST_F(JsonGraph, WritesOneLineForEachWeightAndNode) {
  std::string text = writeJsonGraph(modelOf(*read(example.dump())));
  EXPECT_THAT(text, HasSubstr(R"(
    {"name": "tokens_0", "op": "tokens"},
    {"name": "embedding_0", "op": "embedding", "tokens": "tokens_0", "table": "model.embed_t)"));
  EXPECT_THAT(text, HasSubstr(R"(
    {"name": "lm_head.weight", "dtype": "bf16", "shape": [256, 64]}
)"));
}

TEST_F(JsonGraph, WritesTheSameWhateverTheNamesOrderAndDeadNodes) {
  json changed = example;
  json &nodes = changed["nodes"];
  nodes[19]["name"] = changed["outputs"]["logits"] = "lm_head.weight";
  nodes[10]["inputs"] = {"o", "x0"};
  std::swap(nodes[3], nodes[5]);
  nodes.push_back({{"name", "dead"}, {"op", "add"}, {"inputs", {"q", "q"}}, {"comment", "Unused"}});
  std::ranges::reverse(changed["weights"]);
  EXPECT_EQ(writeJsonGraph(modelOf(*read(changed.dump()))),
            writeJsonGraph(modelOf(*read(example.dump()))));
}

TEST_F(JsonGraph, KeepsEveryBitOfNumbersAndNames) {
  // 0x15ae43fd's shortest form, 7.038531e-26, reads as another float by way of a double.
  for (uint32_t bits : {0x15ae43fdU, 0x15ae43feU, 0x00000001U, 0x7f7fffffU, 0x3eaaaaabU}) {
    json changed = example;
    changed["nodes"][2]["epsilon"] = changed["nodes"][8]["scale"] = std::bit_cast<float>(bits);
    for (int node : {6, 7})
      changed["nodes"][node]["frequencies"] = {{"theta", 1e5 / 3}, {"factor", 1e300}};
    changed["weights"][0]["name"] = changed["nodes"][1]["table"] = "a \"b\"\\\n\u00e9{}";
    expectRoundTrips(read(changed.dump()));
  }
}

TEST_F(JsonGraph, RoundTripsRandomGraphs) {
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    expectRoundTrips(makeRandomGraph(context, seed));
  }
}

TEST_F(JsonGraph, RoundTripsCheckpoints) {
  for (const auto &entry : std::filesystem::directory_iterator(checkpoint.parent_path())) {
    SCOPED_TRACE(entry.path());
    if (entry.is_directory())
      expectRoundTrips(
          importCheckpoint(context, JsonValue::load(entry.path() / "config.json"), nullptr));
  }
}

TEST_F(JsonGraph, RoundTripsQuantisedCheckpoints) {
  for (const auto &entry : std::filesystem::directory_iterator(sourcePath("test/data/quantized"))) {
    SCOPED_TRACE(entry.path());
    WeightStore weights = WeightStore::open(entry.path());
    Module module =
        importCheckpoint(context, JsonValue::load(entry.path() / "config.json"), &weights);
    std::string text = writeJsonGraph(modelOf(*module));
    EXPECT_THAT(text, HasSubstr("\"quantized\""));
    EXPECT_EQ(printFused(read(text, &weights)), printFused(module));
    expectRoundTrips(module);
  }
}

TEST_F(JsonGraph, RoundTripsStoredDecoders) {
  for (const char *name : {"layers", "experts", "reordered", "fp8"}) {
    SCOPED_TRACE(name);
    expectRoundTrips(
        read(readFile(sourcePath(std::string("test/data/stored/graph-2-") + name + ".json"))));
  }
}

} // namespace
} // namespace mpk::test
