#ifndef MPK_MODELS_FAMILIES_GPTNEOX_H
#define MPK_MODELS_FAMILIES_GPTNEOX_H

#include "models/Family.h"

namespace mpk::models {

/// GPT-NeoX, and models published in its form, such as Pythia.
inline constexpr Family kGptNeoX = {
    .modelType = "gpt_neox",
    .architecture = "GPTNeoXForCausalLM",
    .defaults = R"({
      "vocab_size": 50432, "hidden_size": 6144, "intermediate_size": 24576,
      "num_hidden_layers": 44, "num_attention_heads": 64, "max_position_embeddings": 2048,
      "layer_norm_eps": 1e-5, "hidden_act": "gelu", "attention_bias": true,
      "rotary_emb_base": 10000, "rotary_pct": 0.25, "partial_rotary_factor": null,
      "use_parallel_residual": true
    })",
    .manifest = R"({"aliases": {"embed_out.": "lm_head."}, "leftovers": [".attention.bias"]})",
    .describe =
        [](const Config &config) {
          config.refuseUnlessSame("rope_theta", "rotary_emb_base");
          config.refuseUnlessSame("partial_rotary_factor", "rotary_pct");
          Heads heads = readPlainHeads(config);
          Attention attention{
              .heads = heads,
              .names = {.module = "attention",
                        .qkv = "query_key_value",
                        .interleavesQkv = true,
                        .output = "dense"},
              .hasQkvBias = config.flag("attention_bias"),
              .hasOutputBias = config.flag("attention_bias"),
              .rotary = readFrequencies(config, {.theta = "rotary_emb_base", .share = "rotary_pct"},
                                        heads.size)};
          Mlp mlp = readMlp(config);
          mlp.names = {.gate = {}, .up = "dense_h_to_4h", .down = "dense_4h_to_h"};
          mlp.hasBias = true;
          Layer layer{.mixer = attention,
                      .feedForward = mlp,
                      .isParallel = config.flag("use_parallel_residual")};
          return Decoder{.norm = {Norm::Layer, config.positive("layer_norm_eps")},
                         .names = {.root = "gpt_neox",
                                   .table = "embed_in",
                                   .finalNorm = "final_layer_norm",
                                   .head = "embed_out"},
                         .layers = std::vector(config.layerCount(), layer)};
        },
};

} // namespace mpk::models

#endif
