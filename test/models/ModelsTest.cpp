#include "models/Models.h"

#include "ir/graph/GraphBuilder.h"
#include "passes/graph/Fusion.h"
#include "runtime/formats/Npy.h"
#include "runtime/support/Files.h"
#include "test/evaluator/Evaluator.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <mlir/Support/DebugStringHelper.h>
#include <nlohmann/json.hpp>

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

namespace mpk::test {
namespace {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

Rows loadRows(const fs::path &file) {
  FloatArray array = readNpy(file);
  Rows rows;
  for (auto row = array.values.begin(); row != array.values.end(); row += array.shape[1])
    rows.emplace_back(row, row + array.shape[1]);
  return rows;
}

class Models : public testing::Test {
protected:
  Module importText(const std::string &config, const WeightStore *weights = nullptr) {
    return importCheckpoint(context, JsonValue::parse(config, "config.json"), weights);
  }

  /// A small Llama with the members in `changes`.
  Module import(const std::string &changes, const WeightStore *weights = nullptr) {
    json config = json::parse(R"({"model_type": "llama", "vocab_size": 10, "hidden_size": 16,
        "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 8192})");
    config.update(json::parse("{" + changes + "}"));
    return importText(config.dump(), weights);
  }

  static std::string print(const Module &module) {
    return mlir::debugString(*module.get().getOperation());
  }

  void expectTransformersLogits(const fs::path &checkpoint) {
    SCOPED_TRACE(checkpoint);
    json run = json::parse(readFile(checkpoint / "expected.json"));
    std::vector<int32_t> tokens = run["prompt"];
    tokens.insert(tokens.end(), run["tokens"].begin(), run["tokens"].end() - 1);
    Rows expected = loadRows(checkpoint / "logits.npy");
    WeightStore weights = WeightStore::open(checkpoint);
    Module module = importText(readFile(checkpoint / "config.json"), &weights);
    EXPECT_EQ(print(module), print(importText(readFile(checkpoint / "config.json"))));
    auto error = [&] {
      Rows logits = evaluate(modelOf(*module), weights, tokens);
      return relativeError(Rows(logits.end() - expected.size(), logits.end()), expected);
    };
    EXPECT_LT(error(), 1e-5);
    graph::fuse(modelOf(*module));
    EXPECT_LT(error(), 1e-5);
  }

  /// Random weights for `module`.
  WeightStore store(const Module &module) {
    writeRandomWeights(modelOf(*module), 1, file);
    return WeightStore::open(file);
  }

  static graph::WeightOp weightNamed(const Module &module, llvm::StringRef name) {
    return *llvm::find_if(modelOf(*module).getOps<graph::WeightOp>(),
                          [&](graph::WeightOp op) { return op.getName() == name; });
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  ScratchFolder folder;
  fs::path file = folder / "model.safetensors";
};

TEST_F(Models, MatchTransformers) {
  int count = 0;
  for (const auto &entry : fs::directory_iterator(sourcePath("test/data/checkpoints"))) {
    if (entry.is_directory()) {
      expectTransformersLogits(entry.path());
      ++count;
    }
  }
  EXPECT_GE(count, 10);
}

TEST_F(Models, MatchTransformersOnExternalCases) {
  auto cases = externalCase("checkpoints");
  if (!cases)
    GTEST_SKIP() << "the external cases are absent";
  for (const char *name : {"llama", "llama-linear-rope", "llama-tied-mha", "llama3-rope", "qwen2",
                           "qwen3", "qwen3-sharded"})
    expectTransformersLogits(*cases / name);
}

TEST_F(Models, PublishedConfigsFuseToSevenOpsALayer) {
  auto cases = externalCase("configs");
  if (!cases)
    GTEST_SKIP() << "the external cases are absent";
  for (std::string name : {"Llama-3.1-70B", "Llama-3.1-8B", "Llama-3.2-1B", "Qwen2.5-0.5B",
                           "Qwen2.5-7B-Instruct", "Qwen3-0.6B", "Qwen3-1.7B", "Qwen3-8B",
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

TEST_F(Models, AbsentKeysHaveTransformersDefaults) {
  const std::string common = R"("hidden_size": 4096, "num_hidden_layers": 32, "dtype": "float32",
      "rms_norm_eps": 1e-6, "rope_theta": 10000, "tie_word_embeddings": false, "hidden_act": "silu",
      "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, )";
  const std::string llama =
      R"("vocab_size": 32000, "intermediate_size": 11008, "max_position_embeddings": 2048})";
  const std::string qwen =
      R"("vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768})";
  for (const auto &[type, rest] : {std::pair("llama", llama), {"qwen2", qwen}, {"qwen3", qwen}}) {
    std::string start = R"({"model_type": )" + quoteJson(type);
    EXPECT_TRUE(print(importText(start + "}")) == print(importText(start + ", " + common + rest)))
        << type;
  }
}

TEST_F(Models, SpellingsAndHarmlessKeysChangeNothing) {
  const std::string linear =
      R"("rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 50})";
  const std::string llama3 = R"("rope_scaling": {"rope_type": "llama3", "factor": 8,
      "low_freq_factor": 1, "high_freq_factor": 4)";
  const std::string qwen2 = R"("model_type": "qwen2")";
  const std::pair<std::string, std::string> kSame[] = {
      {R"("rope_theta": 50, "rope_scaling": {"type": "linear", "factor": 2})", linear},
      {R"("rope_theta": 7, "rope_scaling": {}, )" + linear, linear},
      {llama3 + "}", llama3 + R"(, "original_max_position_embeddings": 8192})"},
      {llama3 +
           R"(, "original_max_position_embeddings": 9}, "original_max_position_embeddings": 64)",
       llama3 + R"(, "original_max_position_embeddings": 64})"},
      {R"("torch_dtype": "float16")", R"("dtype": "float16", "torch_dtype": "bfloat16")"},
      {R"("head_dim": null)", R"("head_dim": 4)"},
      {R"("model_type": "qwen3")", R"("model_type": "qwen3", "head_dim": 128)"},
      {qwen2 + R"(, "num_key_value_heads": null)", qwen2 + R"(, "num_key_value_heads": 4)"},
      {qwen2 + R"(, "sliding_window": 4, "max_window_layers": 0)", qwen2},
      {qwen2 + R"(, "use_sliding_window": true, "max_window_layers": 2)", qwen2},
      {qwen2 + R"(, "use_sliding_window": true, "max_window_layers": 0, "sliding_window": null)",
       qwen2},
      {qwen2 + R"(, "use_sliding_window": true, "max_window_layers": 0,
          "layer_types": ["full_attention", "full_attention"])",
       qwen2},
      {R"("hidden_act": "swish", "pretraining_tp": 2, "unheard_of": 1)", ""},
      {R"("partial_rotary_factor": 1.0, "rope_interleaved": false, "quantization_config": null)",
       ""},
      {R"("auto_map": {"AutoTokenizer": ["a.B", null]}, "architectures": ["LLaMAForCausalLM"])",
       ""},
  };
  for (const auto &[one, other] : kSame)
    EXPECT_EQ(print(import(one)), print(import(other))) << one;
}

TEST_F(Models, RefuseConfigsByName) {
  const std::string sliding = R"("model_type": "qwen3", "use_sliding_window": true, )";
  const std::string llama3 = R"("rope_scaling": {"rope_type": "llama3", "factor": 8, )";
  const std::pair<std::string, std::string> kRefusals[] = {
      {R"("model_type": "mamba")", R"(model_type: "mamba" is not supported; the supported model )"
                                   "types are llama, qwen2, qwen3"},
      {R"("architectures": ["LlamaForSequenceClassification"])",
       R"(architectures[0]: "LlamaForSequenceClassification" is not supported)"},
      {R"("auto_map": {"AutoModelForCausalLM": "a.B"})", "auto_map.AutoModelForCausalLM: custom"},
      {R"("hidden_act": "gelu")", R"(hidden_act: "gelu" is not supported)"},
      {R"("dtype": "float64")", R"(dtype: "float64" is not supported)"},
      {R"("quantization_config": {"bits": 4})", "quantization_config: a quantised"},
      {R"("quantization": {"bits": 4})", "quantization: a quantised"},
      {R"("compression_config": {})", "compression_config: a compressed"},
      {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor: partial rotary"},
      {R"("rotary_pct": 0.25)", "rotary_pct: partial rotary"},
      {R"("rope_interleaved": true)", "rope_interleaved: interleaved rotary"},
      {R"("rope_traditional": true)", "rope_traditional: interleaved rotary"},
      {R"("use_mrope": true)", "use_mrope: multimodal rotary"},
      {R"("is_causal": false)", "is_causal: bidirectional"},
      {R"("attention_chunk_size": 64)", "attention_chunk_size: chunked"},
      {R"("dual_chunk_attention_config": {})", "dual_chunk_attention_config: dual"},
      {R"("attn_logit_softcapping": 50)", "attn_logit_softcapping: a soft cap"},
      {R"("final_logit_softcapping": 30)", "final_logit_softcapping: a soft cap"},
      {R"("clip_qkv": 8)", "clip_qkv: clipping"},
      {R"("per_layer_config": {"1": {"head_dim": 2}})", "per_layer_config: a config for each"},
      {R"("sliding_window": 8192)", "sliding_window: a sliding window"},
      {sliding + R"("max_window_layers": 1, "sliding_window": 4)", "sliding_window: a sliding"},
      {sliding + R"("layer_types": ["full_attention", "sliding_attention"])",
       "sliding_window: a sliding"},
      {R"("layer_types": ["sliding_attention"])", "layer_types: sliding_attention is not"},
      {R"("layer_types": ["linear_attention"])", R"(layer_types[0]: "linear_attention" is not)"},
      {R"("rope_scaling": {"type": "dynamic"})", R"(rope_scaling.type: "dynamic" rotary is not)"},
      {R"("rope_scaling": {"type": "mrope"})", R"("mrope" rotary is not supported)"},
      {R"("rope_parameters": {"rope_type": "yarn", "beta_fast": 1})", R"("yarn" rotary is not)"},
      {R"("rope_parameters": {"rope_type": "longrope"})", R"("longrope" rotary is not)"},
      {R"("rope_parameters": {"mrope_section": [1]})", "rope_parameters.mrope_section: unknown"},
      {R"("rope_parameters": {"full_attention": {}})", "rope_parameters.full_attention: unknown"},
      {R"("rope_parameters": {"partial_rotary_factor": 0.5})", ".partial_rotary_factor: partial"},
      {R"("rope_scaling": {"type": "linear"})", R"(rope_scaling: the key "factor" is missing)"},
      {R"("rope_scaling": {"type": "linear", "factor": 0})", "factor: expected more than 0"},
      {llama3 + R"("low_freq_factor": 4, "high_freq_factor": 4})",
       "high_freq_factor: expected more than 4, found 4"},
      {R"("rope_theta": 0)", "rope_theta: expected at least 1, found 0"},
      {R"("rms_norm_eps": 0)", "rms_norm_eps: expected a positive float32, found 0"},
      {R"("rms_norm_eps": 1e60)", "rms_norm_eps: expected a positive float32"},
      {R"("num_key_value_heads": 3)", "num_key_value_heads: expected a divisor of"},
      {R"("head_dim": 5)", "from 2 to 256, found 5"},
      {R"("head_dim": 512)", "from 2 to 256, found 512"},
      {R"("hidden_size": 3)", "from 2 to 256, found 0"},
      {R"("head_dim": 256, "num_attention_heads": 1e6)", "num_attention_heads: expected at most"},
      {R"("num_attention_heads": 0)", "num_attention_heads: expected an integer from 1"},
      {R"("num_hidden_layers": 1e9)", "num_hidden_layers: expected an integer from 1 to 4096"},
      {R"("vocab_size": null)", "vocab_size: expected an integer, found null"},
      {R"("mlp_bias": "yes")", "mlp_bias: expected true or false"},
  };
  for (const auto &[changes, message] : kRefusals)
    EXPECT_THAT(refusal([&] { import(changes); }),
                testing::AllOf(testing::StartsWith("config.json"), HasSubstr(message)));
  EXPECT_EQ(refusal([&] { importText("{}"); }), R"(config.json: the key "model_type" is missing)");
}

TEST_F(Models, Qwen3TakesAttentionBiases) {
  EXPECT_THAT(print(import(R"("model_type": "qwen3", "attention_bias": true)")),
              testing::AllOf(HasSubstr("k_proj.bias"), HasSubstr("o_proj.bias")));
}

TEST_F(Models, StoredTypesOverrideTheConfig) {
  Module mixed = import(R"("dtype": "bfloat16")");
  weightNamed(mixed, "model.norm.weight")
      .getResult()
      .setType(mlir::RankedTensorType::get({16}, mlir::Float32Type::get(&context)));
  WeightStore weights = store(mixed);
  EXPECT_EQ(print(import(R"("dtype": "auto")", &weights)), print(mixed));
}

TEST_F(Models, RefuseTensorsThatDisagreeWithTheConfig) {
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

TEST_F(Models, StoredRotaryFrequenciesAreIgnored) {
  Module module = import("");
  graph::GraphBuilder builder(context);
  builder.setInsertionPointToStart(modelOf(*module).getBody());
  builder.weight("model.layers.0.self_attn.rotary_emb.inv_freq", builder.getF32Type(), {2});
  WeightStore weights = store(module);
  EXPECT_EQ(print(import("", &weights)), print(import("")));
}

TEST_F(Models, ATiedHeadFollowsWhatIsStored) {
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

} // namespace
} // namespace mpk::test
