#ifndef MPK_MODELS_FAMILIES_OLMO3_H
#define MPK_MODELS_FAMILIES_OLMO3_H

#include "models/Family.h"

namespace mpk::models {

/// OLMo 3 and 3.1. A norm follows each block, and none comes before it.
inline constexpr Family kOlmo3 = {
    .modelType = "olmo3",
    .architecture = "Olmo3ForCausalLM",
    .defaults = R"({
      "vocab_size": 50304, "hidden_size": 4096, "intermediate_size": 11008,
      "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
      "rms_norm_eps": 1e-5, "hidden_act": "silu", "rope_theta": 500000, "sliding_window": 4096,
      "attention_bias": false
    })",
    .describe =
        [](const Config &config) {
          Attention full = readAttention(config, {.layerType = "full_attention"});
          Attention sliding = readAttention(
              config,
              {.layerType = "sliding_attention", .takesRopeScaling = false, .takesTheta = false});
          Decoder decoder{.norm = readRmsNorm(config)};
          for (Window window : readPeriodicWindows(config, 4)) {
            Attention attention = window ? sliding : full;
            attention.window = window;
            attention.qkNorm = Attention::QkNorm::AllHeads;
            decoder.layers.push_back({attention,
                                      readMlp(config),
                                      {.beforeMixer = {},
                                       .afterMixer = "post_attention_layernorm",
                                       .beforeFeedForward = {},
                                       .afterFeedForward = "post_feedforward_layernorm"}});
          }
          return decoder;
        },
};

} // namespace mpk::models

#endif
