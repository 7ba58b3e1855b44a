#ifndef MPK_MODELS_FAMILIES_QWEN3_H
#define MPK_MODELS_FAMILIES_QWEN3_H

#include "models/Family.h"

namespace mpk::models {

/// Qwen3's dense models.
inline constexpr Family kQwen3 = {
    .modelType = "qwen3",
    .architecture = "Qwen3ForCausalLM",
    .defaults = R"({
      "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32,
      "head_dim": 128, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
      "hidden_act": "silu", "rope_theta": 10000,
      "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28,
      "attention_bias": false
    })",
    .describe =
        [](const Config &config) {
          Attention attention = readAttention(config);
          attention.qkNorm = Attention::QkNorm::EachHead;
          Decoder decoder{.norm = readRmsNorm(config)};
          for (Window window : readUpperWindows(config)) {
            attention.window = window;
            decoder.layers.push_back({attention, readMlp(config)});
          }
          return decoder;
        },
};

} // namespace mpk::models

#endif
