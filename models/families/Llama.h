#ifndef MPK_MODELS_FAMILIES_LLAMA_H
#define MPK_MODELS_FAMILIES_LLAMA_H

#include "models/Family.h"

namespace mpk::models {

/// Llama 1 to 3, and models published in its form, such as SmolLM2 and TinyLlama.
inline constexpr Family kLlama = {
    .modelType = "llama",
    .architecture = "LlamaForCausalLM",
    .defaults = R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
      "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
      "rms_norm_eps": 1e-6, "hidden_act": "silu", "rope_theta": 10000,
      "attention_bias": false, "mlp_bias": false
    })",
    .describe =
        [](const Config &config) {
          Decoder decoder{.norm = readRmsNorm(config)};
          decoder.layers.assign(config.layerCount(), {readAttention(config), readMlp(config)});
          return decoder;
        },
};

} // namespace mpk::models

#endif
