#include "models/Unsupported.h"

#include "runtime/support/Error.h"

#include <nlohmann/json.hpp>

namespace mpk::models {
namespace {

struct Feature {
  std::string_view key;
  /// The value that turns the feature off, as JSON. Null and absence do too.
  std::string_view off;
  std::string_view name;
};

// transformers ignores some of these for the supported families, but whoever set one meant it.
constexpr Feature kFeatures[] = {
    {"quantization_config", "null", "a quantised checkpoint"},
    {"quantization", "null", "a quantised checkpoint"},
    {"compression_config", "null", "a compressed checkpoint"},
    {"partial_rotary_factor", "1", "partial rotary"},
    {"rotary_pct", "1", "partial rotary"},
    {"rope_interleaved", "false", "interleaved rotary"},
    {"rope_traditional", "false", "interleaved rotary"},
    {"use_mrope", "false", "multimodal rotary"},
    {"is_causal", "true", "bidirectional attention"},
    {"attention_chunk_size", "null", "chunked attention"},
    {"dual_chunk_attention_config", "null", "dual chunk attention"},
    {"attn_logit_softcapping", "null", "a soft cap"},
    {"final_logit_softcapping", "null", "a soft cap"},
    {"clip_qkv", "null", "clipping"},
    {"per_layer_config", "{}", "a config for each layer"},
};

void refuseOtherActivations(const Config &config) {
  auto function = config.find("hidden_act");
  if (function && function->string() != "silu" && function->string() != "swish")
    function->refuse(fmt::format("{} is not supported; expected silu", function->excerpt()));
}

void refuseCustomCode(const Config &config) {
  if (auto classes = config.find("auto_map"))
    for (const auto &[name, code] : classes->members())
      if (name == "AutoConfig" || name == "AutoModel" || name == "AutoModelForCausalLM")
        code.refuse(fmt::format("custom model code is not supported, found {}; remove auto_map if "
                                "the code computes the same as transformers' own",
                                code.excerpt()));
}

bool hasSlidingLayers(const Config &config) {
  auto types = config.find("layer_types");
  if (!types) {
    auto fullLayers = config.find("max_window_layers");
    return !fullLayers || fullLayers->integer() < config.layerCount();
  }
  bool slides = false;
  for (const JsonValue &type : types->elements()) {
    slides |= type.string() == "sliding_attention";
    if (type.string() != "sliding_attention" && type.string() != "full_attention")
      type.refuse(fmt::format("{} is not supported; expected full_attention", type.excerpt()));
  }
  return slides;
}

void refuseSlidingWindow(const Config &config) {
  if (!hasSlidingLayers(config))
    return;
  auto window = config.find("sliding_window");
  bool switchedOff = config.find("use_sliding_window") && !config.flag("use_sliding_window");
  if (window && !switchedOff) {
    // Even one as long as the context, which --max-context can extend.
    window->refuse(fmt::format("a sliding window is not supported; expected null, found {}",
                               window->excerpt()));
  } else if (auto types = config.find("layer_types")) {
    types->refuse("sliding_attention is not supported; expected full_attention");
  }
}

} // namespace

void refuseUnsupportedFeatures(const Config &config) {
  for (const Feature &feature : kFeatures) {
    auto value = config.find(feature.key);
    if (value && value->raw() != nlohmann::json::parse(feature.off))
      value->refuse(fmt::format("{} is not supported; expected {}, found {}", feature.name,
                                feature.off, value->excerpt()));
  }
  refuseOtherActivations(config);
  refuseCustomCode(config);
  refuseSlidingWindow(config);
}

} // namespace mpk::models
