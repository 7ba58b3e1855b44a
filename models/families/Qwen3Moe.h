#ifndef MPK_MODELS_FAMILIES_QWEN3MOE_H
#define MPK_MODELS_FAMILIES_QWEN3MOE_H

#include "models/Family.h"

namespace mpk::models {

/// Qwen3's mixtures of experts.
inline constexpr Family kQwen3Moe = {
    .modelType = "qwen3_moe",
    .architecture = "Qwen3MoeForCausalLM",
    .defaults = R"({
      "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144,
      "num_hidden_layers": 24, "num_attention_heads": 32, "num_key_value_heads": 4,
      "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
      "hidden_act": "silu", "rope_theta": 10000,
      "use_sliding_window": false, "sliding_window": 4096,
      "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
      "decoder_sparse_step": 1
    })",
    .aliases = R"({"num_local_experts": "num_experts"})",
    .variant =
        [](const Config &config) {
          Mixture mixture{.countKey = "num_local_experts",
                          .widthKey = "moe_intermediate_size",
                          .normalises = config.flag("norm_topk_prob")};
          bool hasExperts = config.at(mixture.countKey).integer(0) > 0;
          for (int64_t layer = 0; layer < config.layerCount(); ++layer)
            if (!hasExperts || (layer + 1) % config.size("decoder_sparse_step") != 0)
              mixture.denseLayers.insert(layer);
          if (auto listed = config.find("mlp_only_layers"))
            for (const JsonValue &layer : listed->elements())
              mixture.denseLayers.insert(layer.integer());
          return DecoderVariant{.qkvBias = config.flag("attention_bias"),
                                .outputBias = config.flag("attention_bias"),
                                .headNorms = true,
                                .windows = readUniformWindows(config),
                                .mixture = mixture};
        },
};

} // namespace mpk::models

#endif
