#include "runtime/program/Tuning.h"

#include "support/Error.h"
#include "support/Spelling.h"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

constexpr std::string_view kFormat = "mpk.tuning";
constexpr int64_t kVersion = 1;

} // namespace

std::span<const Choice> allChoices() {
  static const std::vector<Choice> choices = {
      {"ring_kib",
       {0, 96, 112, 128, 144, 160, 176},
       "Shared memory for a ring of weights, at most; 0 for direct loads"},
      {"ring_segment", {1024, 2048}, "Bytes of each weight row in one slot of the ring"},
      {"ring_in_flight_kib", {16, 32, 48, 64, 96}, "Weights on their way into the ring"},
      {"steps_ahead", {2, 3, 4}, "Pairs of 16-byte pieces of weights that each lane fetches ahead"},
      {"fewest_slices", {1, 2, 4, 8, 16}, "Warps that split K for one tile of weights, at least"},
      {"attention_tile_kib", {16, 32, 64}, "Keys and values that attention takes at once"},
      {"attention_run_tiles", {1, 2, 4}, "Tiles that one split takes before the next does"},
      {"attention_splits", {1, 2, 4, 8, 16, 32}, "SMs that share a KV head, at most"},
      {"wgmma",
       {0, 1},
       "On sm_90, 1 for prompts on `wgmma` and tensor copies; 0 for `mma.sync`",
       true}};
  return choices;
}

void Tuning::set(std::string_view name, int64_t value) {
  auto choice = std::ranges::find(allChoices(), name, &Choice::name);
  if (choice == allChoices().end()) {
    std::vector<std::string_view> names;
    for (const Choice &known : allChoices())
      names.push_back(known.name);
    throw BadInput("there is no choice '{}'{}; expected one of {}", name, suggestion(name, names),
                   fmt::join(names, ", "));
  }
  if (std::ranges::count(choice->values, value) == 0)
    throw BadInput("'{}' is {}; expected one of {}", name, value, fmt::join(choice->values, ", "));
  chosen[std::string(name)] = value;
}

std::optional<int64_t> Tuning::find(std::string_view name) const {
  auto entry = chosen.find(name);
  return entry == chosen.end() ? std::nullopt : std::optional(entry->second);
}

Tuning readChoices(const JsonValue &choices) {
  Tuning tuning;
  for (const auto &[name, entry] : choices.members()) {
    int64_t value = entry.integer();
    try {
      tuning.set(name, value);
    } catch (const BadInput &error) {
      entry.refuse(error.what());
    }
  }
  return tuning;
}

Tuning readTuningFile(const JsonValue &file) {
  if (JsonValue format = file.at("format"); format.string() != kFormat)
    format.refuse(fmt::format("expected \"{}\", found {}", kFormat, format.excerpt()));
  if (JsonValue version = file.at("version"); version.integer(1) > kVersion)
    version.refuse(
        fmt::format("version {} needs a newer mpkc; this one reads tuning files up to version {}",
                    version.excerpt(), kVersion));
  file.refuseOtherKeys({"format", "version", "choices", "search", "step_us", "trials"});
  return readChoices(file.at("choices"));
}

nlohmann::json toTuningFile(const Tuning &tuning) {
  return {{"format", kFormat}, {"version", kVersion}, {"choices", tuning.choices()}};
}

} // namespace mpk
