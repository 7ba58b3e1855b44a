#ifndef MPK_MODELS_FAMILIES_SMOLLM3_H
#define MPK_MODELS_FAMILIES_SMOLLM3_H

#include "models/Family.h"

namespace mpk::models {

/// SmolLM3. Some layers have no rotary, and those have the window if there is one.
inline constexpr Family kSmolLm3 = {
    .modelType = "smollm3",
    .architecture = "SmolLM3ForCausalLM",
    .defaults = R"({
      "vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 11008,
      "num_hidden_layers": 36, "num_attention_heads": 16, "num_key_value_heads": 4,
      "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "tie_word_embeddings": true,
      "hidden_act": "silu", "rope_theta": 2e6, "no_rope_layer_interval": 4,
      "use_sliding_window": false, "sliding_window": null,
      "attention_bias": false, "mlp_bias": false
    })",
    .describe =
        [](const Config &config) {
          // In spite of its name, the list has 1 for a layer with rotary.
          std::vector<JsonValue> listed = config.perLayer("no_rope_layers", "0 or 1");
          auto rotates = [&](int64_t layer) {
            return listed.empty() ? (layer + 1) % config.size("no_rope_layer_interval") != 0
                                  : listed[layer].integer(0, 1) == 1;
          };
          Windows windows = readMixedWindows(
              config, [&](int64_t layer) { return readWindow(config) && !rotates(layer); });
          const Attention usual = readAttention(config);
          Decoder decoder{.norm = readRmsNorm(config)};
          for (int64_t layer = 0; layer < config.layerCount(); ++layer) {
            Attention attention = usual;
            attention.window = windows[layer];
            if (!rotates(layer))
              attention.rotary.reset();
            decoder.layers.push_back({attention, readMlp(config)});
          }
          return decoder;
        },
};

} // namespace mpk::models

#endif
