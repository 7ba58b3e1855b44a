// How stored tensors are matched with a config.

#include "ir/graph/GraphBuilder.h"
#include "test/evaluator/Evaluator.h"
#include "test/evaluator/RandomGraph.h"
#include "test/models/Importing.h"

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

namespace mpk::test {
namespace {

class Tensors : public Importing {
protected:
  /// Random weights for `module`.
  WeightStore store(const Module &module) {
    writeRandomWeights(modelOf(*module), 1, file);
    return WeightStore::open(file);
  }

  static graph::WeightOp weightNamed(const Module &module, llvm::StringRef name) {
    return *llvm::find_if(modelOf(*module).getOps<graph::WeightOp>(),
                          [&](graph::WeightOp op) { return op.getName() == name; });
  }

  ScratchFolder folder;
  fs::path file = folder / "model.safetensors";
};

TEST_F(Tensors, StoredTypesOverrideTheConfig) {
  Module mixed = import(R"("dtype": "bfloat16")");
  weightNamed(mixed, "model.norm.weight")
      .getResult()
      .setType(mlir::RankedTensorType::get({16}, mlir::Float32Type::get(&context)));
  WeightStore weights = store(mixed);
  EXPECT_EQ(print(import(R"("dtype": "auto")", &weights)), print(mixed));
}

TEST_F(Tensors, RefuseTensorsThatDisagreeWithTheConfig) {
  WeightStore weights = store(import(R"("mlp_bias": true)"));
  auto refusalWith = [&](const char *changes) {
    return refusal([&] { import(changes, &weights); });
  };
  EXPECT_THAT(refusalWith(""),
              HasSubstr(R"(model.safetensors: the tensor )"
                        R"("model.layers.0.mlp.down_proj.bias" is not supported)"));
  EXPECT_THAT(refusalWith(R"("attention_bias": true)"),
              HasSubstr(R"("model.layers.0.self_attn.q_proj.bias" is missing)"));
  EXPECT_THAT(refusalWith(R"("vocab_size": 11)"),
              HasSubstr("has shape [10, 16]; the config needs [11, 16]"));
  EXPECT_THAT(refusalWith(R"("mlp_bias": true, "num_hidden_layers": 1)"),
              HasSubstr(R"("model.layers.1.input_layernorm.weight" is not supported)"));

  std::string bytes = readFile(file);
  writeFile(file, bytes.replace(bytes.find("F32"), 3, "I32"));
  weights = WeightStore::open(file);
  EXPECT_THAT(refusalWith(""), HasSubstr("has type I32; expected BF16, F16 or F32"));
}

TEST_F(Tensors, StoredRotaryFrequenciesAreIgnored) {
  Module module = import("");
  graph::GraphBuilder builder(context);
  builder.setInsertionPointToStart(modelOf(*module).getBody());
  builder.weight("model.layers.0.self_attn.rotary_emb.inv_freq", builder.getF32Type(), {2});
  WeightStore weights = store(module);
  EXPECT_EQ(print(import("", &weights)), print(import("")));
}

TEST_F(Tensors, ATiedHeadFollowsWhatIsStored) {
  const std::string tied = R"("tie_word_embeddings": true)";
  WeightStore different = store(import(""));
  EXPECT_EQ(print(import(tied, &different)), print(import("")));

  std::string bytes = readFile(file);
  std::string_view head = different.find("lm_head.weight")->bytes;
  writeFile(file, bytes.replace(bytes.find(head), head.size(),
                                different.find("model.embed_tokens.weight")->bytes));
  WeightStore equal = WeightStore::open(file);
  EXPECT_EQ(print(import(tied, &equal)), print(import(tied)));
  EXPECT_THAT(print(import(tied)), Not(HasSubstr("lm_head.weight")));

  Module renamed = import(tied);
  weightNamed(renamed, "model.embed_tokens.weight").setName("lm_head.weight");
  WeightStore headOnly = store(renamed);
  EXPECT_EQ(print(import(tied, &headOnly)), print(renamed));
}

TEST_F(Tensors, MayHaveTheNamesThatTransformersUsesInMemory) {
  const std::tuple<std::string, std::string, std::string> kRenamings[] = {
      {R"("model_type": "mixtral", "num_hidden_layers": 1)", "block_sparse_moe", "mlp"},
      {R"("model_type": "gpt_neox", "num_key_value_heads": null, "rotary_pct": 1)", "embed_out",
       "lm_head"}};
  for (const auto &[changes, inFiles, inMemory] : kRenamings) {
    Module renamed = import(changes);
    for (graph::WeightOp op : modelOf(*renamed).getOps<graph::WeightOp>())
      if (std::string name = op.getName().str(); name.find(inFiles) != std::string::npos)
        op.setName(name.replace(name.find(inFiles), inFiles.size(), inMemory));
    WeightStore weights = store(renamed);
    EXPECT_NE(print(import(changes)), print(renamed));
    EXPECT_EQ(print(import(changes, &weights)), print(renamed));
  }
}

TEST_F(Tensors, ExpertsAreStackedUnderTheirNamesInMemory) {
  EXPECT_THAT(print(import(R"("model_type": "mixtral")")),
              testing::AllOf(HasSubstr(R"(stack "model.layers.1.mlp.experts.gate_up_proj")"),
                             HasSubstr(R"(stack "model.layers.1.mlp.experts.down_proj")")));
}

TEST_F(Tensors, AQuantisedHeadIsNotTied) {
  fs::path checkpoint = sourcePath("test/data/quantized/gptq-int8-head-qwen3");
  WeightStore weights = WeightStore::open(checkpoint);
  auto config = nlohmann::json::parse(readFile(checkpoint / "config.json"));
  std::string untied = print(importText(config.dump(), &weights));
  config["tie_word_embeddings"] = true;
  EXPECT_EQ(print(importText(config.dump(), &weights)), untied);
  EXPECT_THAT(untied, HasSubstr("lm_head.dequantized"));
}

} // namespace
} // namespace mpk::test
