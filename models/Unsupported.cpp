#include "models/Unsupported.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace mpk::models {
namespace {

struct Feature {
  std::string_view key;
  /// The value that turns the feature off, as JSON. Null and absence do too.
  std::string_view off;
  std::string_view name;
};

// A family that declares one of these keys reads it. For the others transformers may ignore it, but
// whoever set it meant it.
constexpr Feature kFeatures[] = {
    {"quantization", "null", "quantisation in MLX's form"},
    {"compression_config", "null", "a compressed checkpoint"},
    {"partial_rotary_factor", "1", "partial rotary"},
    {"rotary_pct", "1", "partial rotary"},
    {"rope_interleaved", "false", "interleaved rotary"},
    {"rope_traditional", "false", "interleaved rotary"},
    {"use_mrope", "false", "multimodal rotary"},
    {"is_causal", "true", "bidirectional attention"},
    {"use_bidirectional_attention", "false", "bidirectional attention"},
    {"add_cross_attention", "false", "cross attention"},
    {"attention_chunk_size", "null", "chunked attention"},
    {"dual_chunk_attention_config", "null", "dual chunk attention"},
    {"attn_logit_softcapping", "null", "a soft cap"},
    {"final_logit_softcapping", "null", "a soft cap"},
    {"clip_qkv", "null", "clipping"},
    {"configuration_files", "[]", "a config for each version of transformers"},
    {"per_layer_config", "{}", "a config for each layer"},
};

void refuseCustomCode(const Config &config, std::string_view adopted) {
  auto classes = config.find("auto_map");
  if (!classes)
    return;
  for (const auto &[name, code] : classes->members())
    if (llvm::is_contained({"AutoConfig", "AutoModel", "AutoModelForCausalLM"}, name) &&
        (adopted.empty() || code.string().find(adopted) == std::string::npos))
      refuseUnsupported(code, fmt::format("custom model code is not supported, found {}; remove "
                                          "auto_map if it computes the same as transformers' own",
                                          code.excerpt()));
}

} // namespace

void refuseUnsupportedFeatures(const Config &config, const Family &family) {
  for (const Feature &feature : kFeatures) {
    auto value = config.find(feature.key);
    if (value && !config.declares(feature.key) &&
        value->raw() != nlohmann::json::parse(feature.off))
      refuseUnsupported(*value,
                        fmt::format("{} is not supported for {}; expected {}, found {}",
                                    feature.name, family.modelType, feature.off, value->excerpt()));
  }
  refuseCustomCode(config, family.adoptedCode);
  if (!config.declares("sliding_window"))
    refuseWindows(config);
}

} // namespace mpk::models
