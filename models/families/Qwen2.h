#ifndef MPK_MODELS_FAMILIES_QWEN2_H
#define MPK_MODELS_FAMILIES_QWEN2_H

#include "models/Family.h"

namespace mpk::models {

/// Qwen1.5, Qwen2 and Qwen2.5.
inline constexpr Family kQwen2 = {
    .modelType = "qwen2",
    .architecture = "Qwen2ForCausalLM",
    .defaults = R"({
      "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32,
      "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
      "hidden_act": "silu", "rope_theta": 10000,
      "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28
    })",
    .describe =
        [](const Config &config) {
          Attention attention = readAttention(config);
          attention.hasQkvBias = true;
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
