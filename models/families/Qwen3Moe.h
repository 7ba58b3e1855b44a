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
      "decoder_sparse_step": 1,
      "attention_bias": false
    })",
    .aliases = R"({"num_local_experts": "num_experts"})",
    .describe =
        [](const Config &config) {
          Attention attention = readAttention(config);
          attention.qkNorm = Attention::QkNorm::EachHead;
          attention.window = readUniformWindow(config);
          bool hasExperts = config.at("num_local_experts").integer(0) > 0;
          std::set<int64_t> dense;
          if (auto listed = config.find("mlp_only_layers"))
            for (const JsonValue &layer : listed->elements())
              dense.insert(layer.integer());
          auto feedForward = [&](int64_t layer) -> FeedForward {
            if (!hasExperts || (layer + 1) % config.size("decoder_sparse_step") != 0 ||
                dense.contains(layer))
              return readMlp(config);
            Experts experts = readExperts(config, "num_local_experts", "moe_intermediate_size");
            experts.normalises = config.flag("norm_topk_prob");
            return experts;
          };
          Decoder decoder{.norm = readRmsNorm(config)};
          for (int64_t layer = 0; layer < config.layerCount(); ++layer)
            decoder.layers.push_back({attention, feedForward(layer)});
          return decoder;
        },
};

} // namespace mpk::models

#endif
