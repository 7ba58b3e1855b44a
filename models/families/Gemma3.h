#ifndef MPK_MODELS_FAMILIES_GEMMA3_H
#define MPK_MODELS_FAMILIES_GEMMA3_H

#include "models/families/Gemma2.h"

namespace mpk::models {

/// Gemma 3 without its vision tower. transformers does not cap its attention scores even if the
/// config asks for that, so `attn_logit_softcapping` is not declared.
inline constexpr Family kGemma3 = {
    .modelType = "gemma3_text",
    .architecture = "Gemma3ForCausalLM",
    .defaults = R"({
      "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
      "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "tie_word_embeddings": true,
      "hidden_activation": "gelu_pytorch_tanh", "rope_theta": 1e6, "rope_local_base_freq": 10000,
      "sliding_window": 4096, "sliding_window_pattern": 6,
      "query_pre_attn_scalar": 256, "final_logit_softcapping": null,
      "attention_bias": false
    })",
    .describe =
        [](const Config &config) {
          Attention full = readAttention(config, {.layerType = "full_attention"});
          Attention sliding = readAttention(config, {.theta = "rope_local_base_freq",
                                                     .layerType = "sliding_attention",
                                                     .takesRopeScaling = false});
          full.qkNorm = sliding.qkNorm = Attention::QkNorm::EachHead;
          return describeGemma(config, config.size("sliding_window_pattern"), full, sliding);
        },
};

} // namespace mpk::models

#endif
