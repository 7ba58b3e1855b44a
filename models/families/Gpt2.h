#ifndef MPK_MODELS_FAMILIES_GPT2_H
#define MPK_MODELS_FAMILIES_GPT2_H

#include "models/Family.h"

namespace mpk::models {

inline constexpr Family kGpt2 = {
    .modelType = "gpt2",
    .architecture = "GPT2LMHeadModel",
    .defaults = R"({
      "vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024,
      "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new", "scale_attn_weights": true,
      "tie_word_embeddings": true
    })",
    .aliases = R"({
      "hidden_size": "n_embd", "num_hidden_layers": "n_layer", "num_attention_heads": "n_head",
      "max_position_embeddings": "n_positions"
    })",
    .variant =
        [](const Config &config) {
          return DecoderVariant{
              .names = {.root = "transformer",
                        .table = "wte",
                        .positions = "wpe",
                        .layers = "h",
                        .attentionNorm = "ln_1",
                        .attention = "attn",
                        .qkv = "c_attn",
                        .output = "c_proj",
                        .mlpNorm = "ln_2",
                        .gate = {},
                        .up = "c_fc",
                        .down = "c_proj",
                        .finalNorm = "ln_f"},
              .isTransposed = true,
              .qkvBias = true,
              .outputBias = true,
              .mlpBias = true,
              .norm = Norm::Layer,
              .epsilonKey = "layer_norm_epsilon",
              .hasPlainHeads = true,
              .rotary = std::nullopt,
              .scoreVariance =
                  config.flag("scale_attn_weights") ? std::nullopt : std::optional(1.0),
              .dividesScoresByDepth = config.flag("scale_attn_by_inverse_layer_idx"),
              .activationKey = "activation_function",
              .mlpWidth = config.size("n_inner", 4 * config.size("hidden_size"))};
        },
};

} // namespace mpk::models

#endif
