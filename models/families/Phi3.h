#ifndef MPK_MODELS_FAMILIES_PHI3_H
#define MPK_MODELS_FAMILIES_PHI3_H

#include "models/Family.h"

namespace mpk::models {

/// Phi-3, Phi-3.5-mini, Phi-4 and Phi-4-mini.
inline constexpr Family kPhi3 = {
    .modelType = "phi3",
    .architecture = "Phi3ForCausalLM",
    .defaults = R"({
      "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192,
      "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 4096,
      "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
      "hidden_act": "silu", "rope_theta": 10000, "partial_rotary_factor": 1, "sliding_window": null
    })",
    .adoptedCode = "_phi3.Phi3",
    .describe =
        [](const Config &config) {
          Attention attention = readAttention(
              config, {.share = "partial_rotary_factor", .hasOldLongRopeNames = true});
          attention.names.qkv = "qkv_proj";
          attention.window = readUniformWindow(config);
          Mlp mlp = readMlp(config);
          mlp.names.gateUp = "gate_up_proj";
          Decoder decoder{.norm = readRmsNorm(config)};
          decoder.layers.assign(config.layerCount(), {attention, mlp});
          return decoder;
        },
};

} // namespace mpk::models

#endif
