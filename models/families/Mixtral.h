#ifndef MPK_MODELS_FAMILIES_MIXTRAL_H
#define MPK_MODELS_FAMILIES_MIXTRAL_H

#include "models/Family.h"

namespace mpk::models {

inline constexpr Family kMixtral = {
    .modelType = "mixtral",
    .architecture = "MixtralForCausalLM",
    .defaults = R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
      "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
      "hidden_act": "silu", "rope_theta": 1e6, "sliding_window": null,
      "num_local_experts": 8, "num_experts_per_tok": 2
    })",
    .aliases = R"({"num_experts": "num_local_experts"})",
    .manifest = R"({"aliases": {".block_sparse_moe.": ".mlp."}})",
    .describe =
        [](const Config &config) {
          Attention attention = readAttention(config);
          attention.window = readUniformWindow(config);
          Experts experts = readExperts(config, "num_experts", "intermediate_size");
          experts.names = {.module = "block_sparse_moe", .gate = "w1", .up = "w3", .down = "w2"};
          Decoder decoder{.norm = readRmsNorm(config)};
          decoder.layers.assign(config.layerCount(), {attention, experts});
          return decoder;
        },
};

} // namespace mpk::models

#endif
