// Configs that are refused, each by the key at fault.

#include "test/models/Importing.h"

using testing::HasSubstr;

namespace mpk::test {
namespace {

using Refusals = Importing;

TEST_F(Refusals, WhatNoFamilyCoversPointsToOnnx) {
  const std::string gemma3 = R"("model_type": "gemma3_text", )";
  const std::string mixtral = R"("model_type": "mixtral", )";
  const std::pair<std::string, std::string> kRefusals[] = {
      {R"("model_type": "mamba")", R"(model_type: "mamba" is not supported; the supported model )"
                                   "types are gemma2, gemma3_text, gpt2"},
      {R"("architectures": ["LlamaForSequenceClassification"])",
       R"(architectures[0]: "LlamaForSequenceClassification" is not supported)"},
      {R"("auto_map": {"AutoModelForCausalLM": "a.B"})", "auto_map.AutoModelForCausalLM: custom"},
      {R"("model_type": "phi3", "auto_map": {"AutoConfig": "a.B"})", "auto_map.AutoConfig: custom"},
      {R"("hidden_act": "relu2")", R"(hidden_act: "relu2" is not supported)"},
      {R"("quantization_config": {"quant_method": "hqq"})", R"(quant_method: "hqq" is not)"},
      {R"("quantization": {"bits": 4})", "quantization: quantisation in"},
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
      {R"("layer_types": ["sliding_attention"])", R"(layer_types[0]: "sliding_attention" is not)"},
      {R"("layer_types": ["linear_attention"])", R"(layer_types[0]: "linear_attention" is not)"},
      {gemma3 + R"("layer_types": ["full_attention", "conv"])", R"(layer_types[1]: "conv" is not)"},
      {mixtral + R"("sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"])",
       R"(layer_types[1]: "full_attention" is not)"},
      {gemma3 + R"("use_bidirectional_attention": true)", "use_bidirectional_attention: bidir"},
      {gemma3 + R"("attn_logit_softcapping": 50)", "attn_logit_softcapping: a soft cap"},
      {gemma3 + R"("rope_scaling": {"type": "linear", "factor": 2})",
       "rope_scaling.type: transformers ignores"},
      {gemma3 + R"("rope_scaling": {"rope_type": "yarn", "factor": 2, "truncate": false})",
       "rope_scaling.truncate: transformers ignores"},
      {R"("model_type": "olmo3", "rope_theta": 1e4)", "rope_theta: transformers ignores"},
      {R"("model_type": "gpt2", "add_cross_attention": true)", "add_cross_attention: cross"},
      {mixtral + R"("num_local_experts": 513)",
       "num_local_experts: expected at most 512, found 513"},
      {mixtral + R"("num_experts": 64, "num_experts_per_tok": 17)",
       "num_experts_per_tok: expected at most 16"},
      {mixtral + R"("intermediate_size": 2e6)", "intermediate_size: expected at most 1048576"},
      {R"("model_type": "phi3", "partial_rotary_factor": 0.75)",
       "partial_rotary_factor: expected an even number of a head's 4 dimensions"},
      {R"("rope_scaling": {"type": "dynamic"})", R"(rope_scaling.type: "dynamic" rotary is not)"},
      {R"("rope_scaling": {"type": "mrope"})", R"("mrope" rotary is not supported)"},
      {R"("rope_parameters": {"mrope_section": [1]})", "rope_parameters.mrope_section: unknown"},
      {R"("rope_parameters": {"full_attention": {}})", "rope_parameters.full_attention: unknown"},
      {R"("rope_parameters": {"partial_rotary_factor": 0.5})", ".partial_rotary_factor: partial"},
      {R"("head_dim": 5)", "head_dim: expected an even head size from 2 to 256, found 5"},
      {R"("head_dim": 512)", "from 2 to 256, found 512"},
      {R"("hidden_size": 3)",
       "num_attention_heads: expected an even head size from 2 to 256, found 0"},
  };
  for (const auto &[changes, message] : kRefusals)
    EXPECT_THAT(
        refusal([&] { import(changes); }),
        testing::AllOf(testing::StartsWith("config.json"), HasSubstr(message),
                       testing::EndsWith("export the model to ONNX and give mpkc the .onnx file")));
}

TEST_F(Refusals, Mistakes) {
  const std::string llama3 = R"("rope_scaling": {"rope_type": "llama3", "factor": 8, )";
  const std::string longRope =
      R"("rope_scaling": {"rope_type": "longrope", "short_factor": [1, 1])";
  const std::string neoX = R"("model_type": "gpt_neox", "rotary_pct": 1, )";
  const std::pair<std::string, std::string> kRefusals[] = {
      {R"("dtype": "float64")", R"(dtype: "float64" is not supported)"},
      {R"("model_type": "qwen3", "layer_types": ["full_attention", "sliding_attention"])",
       "layer 1 has sliding_attention, so expected a sliding_window and use_sliding_window"},
      {R"("model_type": "qwen3", "layer_types": ["full_attention"])",
       "layer_types: expected a type for each of 2 layers, found 1"},
      {R"("model_type": "smollm3", "no_rope_layers": [])",
       "no_rope_layers: expected 0 or 1 for each of 2 layers, found 0"},
      {R"("model_type": "smollm3", "no_rope_layers": [1, 2])",
       "no_rope_layers[1]: expected an integer from 0 to 1"},
      {R"("model_type": "granite", "logits_scaling": 0)", "logits_scaling: expected a positive"},
      {R"("model_type": "mistral", "sliding_window": 0)",
       "sliding_window: expected an integer from 1"},
      {R"("model_type": "gemma2", "final_logit_softcapping": 0)",
       "final_logit_softcapping: expected a positive"},
      {R"("model_type": "gemma3_text", "rope_parameters": {"rope_theta": 9})",
       "rope_parameters.rope_theta: unknown key"},
      {R"("model_type": "mixtral", "num_experts_per_tok": 9)",
       "num_experts_per_tok: expected at most 8"},
      {neoX + R"("rope_theta": 9)", "rope_theta: expected the same as rotary_emb_base"},
      {neoX + R"("partial_rotary_factor": 0.5)",
       "partial_rotary_factor: expected the same as rotary_pct"},
      {neoX + R"("num_key_value_heads": 2)", "no other num_key_value_heads"},
      {longRope + "}", R"(rope_scaling: the key "long_factor" is missing)"},
      {longRope + R"(, "long_factor": [1]})", "long_factor: expected a factor for each of 2 pairs"},
      {longRope + R"(, "long_factor": [1, 0]})", "long_factor[1]: expected more than 0"},
      {longRope + R"(, "long_factor": [1, 1e-60]})", "the rotary parameters are out of range"},
      {R"("rope_theta": 1, "rope_scaling": {"type": "yarn"})", "rope_theta: expected more than 1"},
      {R"("rope_scaling": {"type": "linear"})", R"(rope_scaling: the key "factor" is missing)"},
      {R"("rope_scaling": {"type": "linear", "factor": 0})", "factor: expected more than 0"},
      {llama3 + R"("low_freq_factor": 4, "high_freq_factor": 4})",
       "high_freq_factor: expected more than 4, found 4"},
      {R"("rope_theta": 0)", "rope_theta: expected at least 1, found 0"},
      {R"("rms_norm_eps": 0)", "rms_norm_eps: expected a positive float32, found 0"},
      {R"("rms_norm_eps": 1e60)", "rms_norm_eps: expected a positive float32"},
      {R"("num_key_value_heads": 3)", "num_key_value_heads: expected a divisor of"},
      {R"("head_dim": 256, "num_attention_heads": 1e6)", "num_attention_heads: expected at most"},
      {R"("num_attention_heads": 0)", "num_attention_heads: expected an integer from 1"},
      {R"("num_hidden_layers": 1e9)", "num_hidden_layers: expected an integer from 1 to 1024"},
      {R"("vocab_size": null)", "vocab_size: expected an integer, found null"},
      {R"("mlp_bias": "yes")", "mlp_bias: expected true or false"},
  };
  for (const auto &[changes, message] : kRefusals)
    EXPECT_THAT(refusal([&] { import(changes); }),
                testing::AllOf(testing::StartsWith("config.json"), HasSubstr(message)));
  EXPECT_EQ(refusal([&] { importText("{}"); }), R"(config.json: the key "model_type" is missing)");
}

} // namespace
} // namespace mpk::test
