#include "runtime/formats/Leftovers.h"

#include <algorithm>

namespace mpk {

bool isLeftover(std::string_view name) {
  constexpr std::string_view kMasks[] = {".attn.bias", ".attention.bias"};
  constexpr std::string_view kLastParts[] = {
      // Positions and masks.
      "inv_freq", "original_inv_freq", "cos_cached", "sin_cached", "cos_sin_cache", "position_ids",
      "masked_bias",
      // For activations and caches of eight bits.
      "input_scale", "input_scale_ub", "input_zero_point", "output_scale", "activation_scale",
      "q_scale", "k_scale", "v_scale", "kv_scale", "prob_scale",
      // A module's private state.
      "extra_state"};
  std::string_view last = name.substr(name.rfind('.') + 1);
  if (last.starts_with('_'))
    last.remove_prefix(1);
  return std::ranges::count(kLastParts, last) != 0 ||
         std::ranges::any_of(kMasks, [&](std::string_view mask) { return name.ends_with(mask); });
}

} // namespace mpk
