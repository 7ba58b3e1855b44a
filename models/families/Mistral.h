#ifndef MPK_MODELS_FAMILIES_MISTRAL_H
#define MPK_MODELS_FAMILIES_MISTRAL_H

#include "models/Family.h"

namespace mpk::models {

inline constexpr Family kMistral = {
    .modelType = "mistral",
    .architecture = "MistralForCausalLM",
    .defaults = R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
      "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
      "hidden_act": "silu", "rope_theta": 10000, "sliding_window": 4096
    })",
    .describe =
        [](const Config &config) {
          Attention attention = readAttention(config);
          // transformers loads a config that has `layer_types` as Ministral, which follows them.
          auto slides = [&](int64_t) { return readWindow(config).has_value(); };
          Decoder decoder{.norm = readRmsNorm(config)};
          for (Window window : readMixedWindows(config, slides)) {
            attention.window = window;
            decoder.layers.push_back({attention, readMlp(config)});
          }
          return decoder;
        },
};

} // namespace mpk::models

#endif
