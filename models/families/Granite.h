#ifndef MPK_MODELS_FAMILIES_GRANITE_H
#define MPK_MODELS_FAMILIES_GRANITE_H

#include "models/Family.h"

namespace mpk::models {

/// Granite's dense models, which are Llama with four multipliers.
inline constexpr Family kGranite = {
    .modelType = "granite",
    .architecture = "GraniteForCausalLM",
    .defaults = R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
      "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
      "rms_norm_eps": 1e-6, "hidden_act": "silu", "rope_theta": 10000,
      "attention_bias": false, "mlp_bias": false, "embedding_multiplier": 1,
      "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1
    })",
    .describe =
        [](const Config &config) {
          Attention attention = readAttention(config);
          attention.scale = config.positive("attention_multiplier");
          Layer layer{.mixer = attention,
                      .feedForward = readMlp(config),
                      .branchScale = config.positive("residual_multiplier")};
          return Decoder{.norm = readRmsNorm(config),
                         .embeddingScale = config.positive("embedding_multiplier"),
                         .layers = std::vector(config.layerCount(), layer),
                         .logitScale = 1 / config.positive("logits_scaling")};
        },
};

} // namespace mpk::models

#endif
