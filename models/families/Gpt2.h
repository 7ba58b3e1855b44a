#ifndef MPK_MODELS_FAMILIES_GPT2_H
#define MPK_MODELS_FAMILIES_GPT2_H

#include "models/Family.h"

#include <cmath>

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
    // The published files lack the root, and hold a causal mask.
    .manifest = R"({
      "aliases": {"transformer.": ""}, "first_layers": [".h.0."], "leftovers": [".attn.bias"]
    })",
    .describe =
        [](const Config &config) {
          Attention attention{.heads = readPlainHeads(config),
                              .names = {.module = "attn", .qkv = "c_attn", .output = "c_proj"},
                              .hasQkvBias = true,
                              .hasOutputBias = true};
          Mlp mlp{.width = config.size("n_inner", 4 * config.size("hidden_size")),
                  .activation = readActivation(config.at("activation_function")),
                  .names = {.gate = {}, .up = "c_fc", .down = "c_proj"},
                  .hasBias = true};
          Decoder decoder{.norm = {Norm::Layer, config.positive("layer_norm_epsilon")},
                          .names = {.root = "transformer",
                                    .table = "wte",
                                    .positions = "wpe",
                                    .layers = "h",
                                    .finalNorm = "ln_f"},
                          .isTransposed = true};
          double scale =
              config.flag("scale_attn_weights") ? 1 / std::sqrt(attention.heads.size) : 1;
          for (int64_t depth = 1; depth <= config.layerCount(); ++depth) {
            attention.scale =
                config.flag("scale_attn_by_inverse_layer_idx") ? scale / depth : scale;
            decoder.layers.push_back(
                {attention, mlp, {.beforeMixer = "ln_1", .beforeFeedForward = "ln_2"}});
          }
          return decoder;
        },
};

} // namespace mpk::models

#endif
