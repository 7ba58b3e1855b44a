#ifndef MPK_MODELS_FAMILIES_GEMMA2_H
#define MPK_MODELS_FAMILIES_GEMMA2_H

#include "models/Family.h"

#include <cmath>

namespace mpk::models {

/// What Gemma 2 and 3 share. Every `period`-th layer sees all positions, and the others a window.
inline Decoder describeGemma(const Config &config, int64_t period, const Attention &full,
                             const Attention &sliding) {
  Decoder decoder{.norm = {Norm::OffsetRms, config.positive("rms_norm_eps")},
                  .embeddingScale = static_cast<float>(std::sqrt(config.size("hidden_size"))),
                  .logitCap = config.positiveIfSet("final_logit_softcapping")};
  for (Window window : readPeriodicWindows(config, period)) {
    Attention attention = window ? sliding : full;
    attention.window = window;
    attention.scale = 1 / std::sqrt(double(config.positive("query_pre_attn_scalar")));
    decoder.layers.push_back({attention,
                              readMlp(config, "hidden_activation"),
                              {.afterMixer = "post_attention_layernorm",
                               .beforeFeedForward = "pre_feedforward_layernorm",
                               .afterFeedForward = "post_feedforward_layernorm"}});
  }
  return decoder;
}

inline constexpr Family kGemma2 = {
    .modelType = "gemma2",
    .architecture = "Gemma2ForCausalLM",
    .defaults = R"({
      "vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216,
      "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "max_position_embeddings": 8192, "rms_norm_eps": 1e-6, "tie_word_embeddings": true,
      "hidden_activation": "gelu_pytorch_tanh", "rope_theta": 10000, "sliding_window": 4096,
      "query_pre_attn_scalar": 256, "attn_logit_softcapping": 50, "final_logit_softcapping": 30,
      "attention_bias": false
    })",
    .describe =
        [](const Config &config) {
          Attention attention = readAttention(config);
          attention.softCap = config.positiveIfSet("attn_logit_softcapping");
          return describeGemma(config, 2, attention, attention);
        },
};

} // namespace mpk::models

#endif
