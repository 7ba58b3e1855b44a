// What the keys of a config mean, shown by configs that must give the same graph.

#include "test/models/Importing.h"

using testing::HasSubstr;

namespace mpk::test {
namespace {

class Configs : public Importing {
protected:
  /// Each pair is two ways to say the same, after the members in `common`.
  void expectSame(const std::string &common,
                  std::initializer_list<std::pair<std::string, std::string>> pairs) {
    auto graphOf = [&](const std::string &rest) {
      return print(import(rest.empty() ? common : common + ", " + rest));
    };
    for (const auto &[one, other] : pairs)
      EXPECT_EQ(graphOf(one), graphOf(other)) << common << ", " << one;
  }
};

TEST_F(Configs, AbsentKeysHaveTransformersDefaults) {
  auto configs = nlohmann::json::parse(readFile(sourcePath("test/data/checkpoints/defaults.json")));
  EXPECT_GE(configs.size(), 14u);
  for (const nlohmann::json &config : configs) {
    nlohmann::json bare = {{"model_type", config["model_type"]}};
    EXPECT_TRUE(print(importText(bare.dump())) == print(importText(config.dump()))) << bare;
  }
}

TEST_F(Configs, SpellingsAndHarmlessKeysChangeNothing) {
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

TEST_F(Configs, Activations) {
  expectSame(R"("model_type": "llama")",
             {{R"("hidden_act": "gelu_python")", R"("hidden_act": "gelu")"},
              {R"("hidden_act": "gelu_fast")", R"("hidden_act": "gelu_new")"},
              {R"("hidden_act": "gelu_accurate")", R"("hidden_act": "gelu_new")"},
              {R"("hidden_act": "gelu_python_tanh")", R"("hidden_act": "gelu_pytorch_tanh")"}});
  // Gemma reads hidden_activation, and its published configs have both keys.
  expectSame(R"("model_type": "gemma2")", {{R"("hidden_act": "gelu")", ""}});
  EXPECT_THAT(print(import(R"("model_type": "gemma2", "hidden_activation": "relu")")),
              HasSubstr("activation relu"));
}

TEST_F(Configs, Windows) {
  const std::string upper = R"("layer_types": ["full_attention", "sliding_attention"])";
  const std::string lower = R"("layer_types": ["sliding_attention", "full_attention"])";
  const std::string both = R"("layer_types": ["sliding_attention", "sliding_attention"])";
  for (std::string type : {"qwen2", "qwen3"})
    expectSame(R"("use_sliding_window": true, "model_type": )" + quoteJson(type),
               {{R"("max_window_layers": 1)", upper}, {R"("max_window_layers": 0)", both}});
  expectSame(R"("model_type": "qwen3_moe", "use_sliding_window": true)",
             {{R"("max_window_layers": 1)", both}});
  expectSame(R"("model_type": "qwen3_moe")", {{R"("sliding_window": 3)", ""}});
  expectSame(R"("model_type": "gemma2")", {{lower, ""}});
  expectSame(R"("model_type": "gemma3_text")", {{R"("sliding_window_pattern": 2)", lower},
                                                {R"("sliding_window_pattern": 2, )" + both, ""}});
  expectSame(R"("model_type": "mistral")", {{both, ""}, {R"("use_sliding_window": false)", ""}});
  EXPECT_EQ(print(import(R"("model_type": "mistral", "sliding_window": null)")), print(import("")));
  EXPECT_EQ(llvm::StringRef(print(import(R"("model_type": "mistral", )" + upper))).count("window"),
            1u);
}

TEST_F(Configs, Experts) {
  for (std::string type : {"mixtral", "qwen3_moe"})
    expectSame(R"("num_experts_per_tok": 2, "model_type": )" + quoteJson(type),
               {{R"("num_experts": 3)", R"("num_local_experts": 3)"}});
  expectSame(R"("model_type": "qwen3_moe")",
             {{R"("decoder_sparse_step": 2)", R"("mlp_only_layers": [0])"},
              {R"("num_experts": 0)", R"("mlp_only_layers": [0, 1])"},
              {R"("num_experts": 9, "num_local_experts": 11)", R"("num_experts": 11)"}});
}

TEST_F(Configs, Yarn) {
  auto yarn = [](const std::string &members) {
    return R"("rope_parameters": {"rope_type": "yarn", "original_max_position_embeddings": 2048, )" +
           members + "}";
  };
  const std::string plain = yarn(R"("factor": 4)");
  expectSame(
      R"("head_dim": 64)",
      {{R"("rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 2048})",
        plain},
       {yarn(R"("factor": null)"), plain},
       {yarn(R"("factor": 4, "beta_fast": 32, "beta_slow": 1, "truncate": true)"), plain},
       {yarn(R"("factor": 4, "beta_fast": 0, "mscale": 3)"), plain},
       {yarn(R"("factor": 4, "attention_factor": 1.138629436)"), plain},
       {yarn(R"("factor": 4, "attention_factor": 1, "mscale": 2, "mscale_all_dim": 1)"),
        yarn(R"("factor": 4, "mscale": 0.7, "mscale_all_dim": 0.7)")}});
}

TEST_F(Configs, LongRope) {
  const std::string factors = R"("short_factor": [1, 2], "long_factor": [3, 4]})";
  const std::string current = R"("rope_parameters": {"rope_type": "longrope", )";
  expectSame(
      R"("model_type": "phi3")",
      {{R"("rope_scaling": {"type": "su", )" + factors, current + factors},
       {R"("rope_scaling": {"type": "yarn", )" + factors, current + factors},
       {current + R"("factor": 2, )" + factors, current + factors},
       {current + R"("factor": 1, )" + factors, current + R"("attention_factor": 1, )" + factors},
       {current + R"("original_max_position_embeddings": 64, )" + factors, current + factors}});
}

TEST_F(Configs, SpellingsOfSingleFamilies) {
  expectSame(
      R"("model_type": "phi3")",
      {{R"("partial_rotary_factor": 0.5)", R"("rope_parameters": {"partial_rotary_factor": 0.5})"},
       {R"("auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"})", ""}});
  expectSame(
      R"("model_type": "gpt_neox", "num_key_value_heads": null)",
      {{R"("rotary_pct": 0.5, "rotary_emb_base": 70, "partial_rotary_factor": 0.5, "rope_theta": 70)",
        R"("rope_parameters": {"partial_rotary_factor": 0.5, "rope_theta": 70})"}});
  expectSame(R"("model_type": "gemma3_text", "sliding_window_pattern": 2)",
             {{R"("rope_theta": 70, "rope_local_base_freq": 30,
                  "rope_scaling": {"rope_type": "linear", "factor": 8})",
               R"("rope_parameters": {"sliding_attention": {"rope_theta": 30},
                  "full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 70}})"}});
  EXPECT_EQ(print(importText(R"({"model_type": "gpt2", "n_embd": 24, "n_layer": 1, "n_head": 3,
                                 "n_positions": 9, "n_inner": 96})")),
            print(importText(R"({"model_type": "gpt2", "hidden_size": 24, "num_hidden_layers": 1,
                                 "num_attention_heads": 3, "max_position_embeddings": 9})")));
}

TEST_F(Configs, Olmo3ScalesOnlyTheRotaryOfLayersWithoutAWindow) {
  const std::string olmo3 =
      R"("model_type": "olmo3", "layer_types": ["sliding_attention", "full_attention"])";
  expectSame(olmo3,
             {{R"("rope_scaling": {"rope_type": "linear", "factor": 8}, "rope_theta": 5e5)",
               R"("rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 8}})"},
              {R"("rope_theta": 70, "rope_parameters": {"sliding_attention": {"rope_theta": 30}})",
               R"("rope_parameters": {"sliding_attention": {"rope_theta": 30},
                          "full_attention": {"rope_theta": 70}})"}});
}

TEST_F(Configs, SmolLm3HasItsWindowWhereItHasNoRotary) {
  const std::string window = R"("sliding_window": 4, "use_sliding_window": true, )";
  expectSame(
      R"("model_type": "smollm3")",
      {{R"("no_rope_layer_interval": 2)", R"("no_rope_layers": [1, 0, 1])"},
       {R"("no_rope_layers": [0, 0], "sliding_window": 4)", R"("no_rope_layer_interval": 1)"},
       {window + R"("no_rope_layers": [0, 1])",
        window +
            R"("no_rope_layers": [0, 1], "layer_types": ["sliding_attention", "full_attention"])"}});
}

TEST_F(Configs, AFamilyWithoutBiasesPassesOverTheirKeys) {
  for (std::string type : {"mistral", "mixtral", "phi3", "qwen2"})
    expectSame(R"("model_type": )" + quoteJson(type),
               {{R"("attention_bias": true, "mlp_bias": true)", ""}});
}

TEST_F(Configs, AttentionTakesBiases) {
  for (std::string type : {"qwen3", "qwen3_moe", "gemma2", "gemma3_text", "olmo3", "smollm3"})
    EXPECT_THAT(print(import(R"("attention_bias": true, "model_type": )" + quoteJson(type))),
                testing::AllOf(HasSubstr("k_proj.bias"), HasSubstr("o_proj.bias")));
}

TEST_F(Configs, Gpt2MayLeaveItsScoresUnscaled) {
  EXPECT_THAT(print(importText(R"({"model_type": "gpt2", "n_layer": 2, "scale_attn_weights": false,
                                   "scale_attn_by_inverse_layer_idx": true})")),
              testing::AllOf(HasSubstr("scale 1.000000e+00"), HasSubstr("scale 5.000000e-01")));
}

} // namespace
} // namespace mpk::test
