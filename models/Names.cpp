#include "models/Names.h"

#include "models/Family.h"

namespace mpk {
namespace {

// Serving engines fuse projections. The leftovers are tables that follow from the config, scales
// for activations and caches, which mpkc does not round, and a module's private state.
constexpr std::string_view kCommon = R"({
  "fusions": {".qkv_proj.": [".q_proj.", ".k_proj.", ".v_proj."],
              ".gate_up_proj.": [".gate_proj.", ".up_proj."]},
  "leftovers": [
    ".inv_freq", ".original_inv_freq", ".cos_cached", ".sin_cached", ".cos_sin_cache",
    ".position_ids", ".masked_bias",
    ".input_scale", ".input_scale_ub", ".input_zero_point", ".output_scale", ".activation_scale",
    ".q_scale", ".k_scale", ".v_scale", ".kv_scale", ".prob_scale",
    ".extra_state"],
  "heads": ["lm_head", "score", "classifier", "qa_outputs"],
  "adapters": [".lora_"],
  "first_layers": [".layers.0."],
  "settings": [
    {"node": "/epsilon", "config": ["/rms_norm_eps", "/layer_norm_eps", "/layer_norm_epsilon"]},
    {"node": "/frequencies/theta", "unless": "/frequencies/radians",
     "config": ["/rope_parameters/rope_theta", "/rope_parameters/full_attention/rope_theta",
                "/rope_scaling/rope_theta", "/rope_theta", "/rotary_emb_base"]},
    {"node": "/frequencies/factor", "unless": "/frequencies/radians",
     "config": ["/rope_parameters/factor", "/rope_scaling/factor"]},
    {"node": "/function", "config": ["/hidden_activation", "/activation_function", "/hidden_act"]},
    {"node": "/window", "config": ["/sliding_window"]},
    {"node": "/soft_cap", "config": ["/attn_logit_softcapping"]},
    {"node": "/cap", "config": ["/final_logit_softcapping"]},
    {"node": "/top_k", "config": ["/num_experts_per_tok"]}]
})";

} // namespace

const Manifest &checkpointManifest() {
  static const Manifest all = [] {
    Manifest manifest;
    manifest.add(JsonValue::parse(kCommon, "the manifest"));
    for (const models::Family &family : models::families())
      manifest.add(JsonValue::parse(family.manifest, std::string(family.modelType)));
    return manifest;
  }();
  return all;
}

} // namespace mpk
