#include "models/Rotary.h"

#include <cmath>
#include <fmt/format.h>
#include <numbers>

namespace mpk::models {
namespace {

double readAbove(const JsonValue &json, double bound) {
  if (json.number() <= bound)
    json.refuse(fmt::format("expected more than {}, found {}", bound, json.excerpt()));
  return json.number();
}

/// The objects that hold one kind of layer's parameters. The first that has a key decides.
class Parameters {
public:
  Parameters(const Config &config, const RotarySpelling &spelling) {
    auto scaling = config.find("rope_scaling");
    if (scaling && spelling.takesRopeScaling && !scaling->members().empty())
      objects.push_back(*scaling);
    auto parameters = config.find("rope_parameters");
    if (parameters && !spelling.layerType.empty()) {
      parameters->refuseOtherKeys({"full_attention", "sliding_attention"});
      if (auto own = parameters->find(spelling.layerType))
        objects.push_back(*own);
    } else if (parameters && objects.empty()) {
      objects.push_back(*parameters);
    }
  }

  std::optional<JsonValue> find(std::string_view key) const {
    for (const JsonValue &object : objects)
      if (auto value = object.find(key))
        return value;
    return std::nullopt;
  }

  /// Only for a scaled rotary, whose type some object gives.
  JsonValue at(std::string_view key) const {
    return find(key) ? *find(key) : objects.front().at(key);
  }

  /// As in Python, 0 counts as absent.
  std::optional<double> nonzero(std::string_view key) const {
    auto value = find(key);
    return value && value->number() != 0 ? std::optional(readAbove(*value, 0)) : std::nullopt;
  }

  /// `attn_factor` is of another program, and transformers passes over it.
  void refuseUnknownKeys() const {
    constexpr std::string_view kKnown[] = {"rope_type",        "type",
                                           "rope_theta",       "partial_rotary_factor",
                                           "factor",           "original_max_position_embeddings",
                                           "low_freq_factor",  "high_freq_factor",
                                           "attention_factor", "beta_fast",
                                           "beta_slow",        "mscale",
                                           "mscale_all_dim",   "truncate",
                                           "short_factor",     "long_factor",
                                           "attn_factor"};
    for (const JsonValue &object : objects)
      for (const auto &[key, value] : object.members())
        if (!llvm::is_contained(kKnown, key))
          refuseUnsupported(value,
                            fmt::format("unknown key; expected {}", fmt::join(kKnown, ", ")));
  }

private:
  std::vector<JsonValue> objects;
};

/// Speeds are rounded to float32 wherever transformers rounds them: at a position in the
/// thousands, their last bit shows in the logits.
struct Rotary {
  const Config &config;
  const RotarySpelling &spelling;
  int64_t headSize;
  Parameters parameters{config, spelling};

  bool isPerLayerType() const { return !spelling.layerType.empty(); }

  /// transformers 5 drops some settings of a layer type that the config's author must have meant.
  static void refuseDropped(const JsonValue &value, std::string_view expected) {
    refuseUnsupported(value, fmt::format("transformers ignores {} in this family; expected {}",
                                         value.excerpt(), expected));
  }

  std::string type() const {
    auto type = parameters.find("rope_type");
    if (auto old = parameters.find("type"); old && !type) {
      if (isPerLayerType() && !config.find("rope_parameters") && old->string() != "default")
        refuseDropped(*old, "the key rope_type");
      type = old;
    }
    if (!type)
      return "default";
    if (spelling.hasOldLongRopeNames && llvm::is_contained({"su", "yarn"}, type->string()))
      return "longrope";
    if (!llvm::is_contained({"default", "linear", "llama3", "yarn", "longrope"}, type->string()))
      refuseUnsupported(*type, fmt::format("{} rotary is not supported; expected default, linear, "
                                           "llama3, yarn or longrope",
                                           type->excerpt()));
    return type->string();
  }

  JsonValue thetaKey() const {
    if (auto own = parameters.find("rope_theta"))
      return *own;
    JsonValue theta = config.at(spelling.theta);
    if (!spelling.takesTheta && theta.number() != config.defaultOf(spelling.theta).number())
      refuseUnsupported(
          theta,
          fmt::format("transformers ignores {} for the layers of {}; expected {}, or a rope_theta "
                      "in rope_parameters.{}",
                      theta.excerpt(), spelling.layerType,
                      config.defaultOf(spelling.theta).excerpt(), spelling.layerType));
    return theta;
  }

  double theta() const {
    JsonValue theta = thetaKey();
    if (theta.number() < 1)
      theta.refuse(fmt::format("expected at least 1, found {}", theta.excerpt()));
    return theta.number();
  }

  int64_t dimensions() const {
    auto share = parameters.find("partial_rotary_factor");
    if (!share && !spelling.share.empty())
      share = config.at(spelling.share);
    if (!share || share->number() == 1)
      return headSize;
    if (spelling.share.empty())
      refuseUnsupported(*share, fmt::format("partial rotary is not supported in this family; "
                                            "expected 1, found {}",
                                            share->excerpt()));
    double rotated = std::trunc(headSize * share->number());
    if (rotated < 2 || rotated > headSize || std::fmod(rotated, 2) != 0)
      refuseUnsupported(*share, fmt::format("expected an even number of a head's {} dimensions to "
                                            "turn, found {}",
                                            headSize, rotated));
    return static_cast<int64_t>(rotated);
  }

  int64_t originalContext() const {
    constexpr std::string_view kKey = "original_max_position_embeddings";
    auto own = parameters.find(kKey);
    int64_t length =
        own ? own->integer(1, graph::kMaxExtent) : config.size("max_position_embeddings");
    return isPerLayerType() ? length : config.size(kKey, length);
  }

  /// How many times longer the context has become.
  double stretch() const {
    auto factor = parameters.find("factor");
    return factor ? readAbove(*factor, 0)
                  : double(config.size("max_position_embeddings")) / originalContext();
  }

  /// Absent if it is 1.
  std::optional<float> amplitudeOr(double usual) const {
    auto given = parameters.find("attention_factor");
    auto amplitude = static_cast<float>(given ? readAbove(*given, 0) : usual);
    return amplitude == 1 ? std::nullopt : std::optional(amplitude);
  }

  /// For each pair, before any scaling.
  std::vector<float> positionsPerRadian() const {
    double base = static_cast<float>(theta());
    int64_t rotated = dimensions();
    std::vector<float> positions;
    for (int64_t first = 0; first < rotated; first += 2)
      positions.push_back(static_cast<float>(std::pow(base, float(first) / float(rotated))));
    return positions;
  }

  graph::Frequencies llama3() const {
    double low = readAbove(parameters.at("low_freq_factor"), 0);
    return {.theta = theta(),
            .factor = readAbove(parameters.at("factor"), 0),
            .lowTurns = low,
            .highTurns = readAbove(parameters.at("high_freq_factor"), low),
            .originalContext = originalContext()};
  }

  /// The last pair that YaRN leaves alone, and the first that it slows by the whole stretch.
  std::pair<double, double> yarnRamp() const {
    auto pairThatTurns = [&](double times) {
      return dimensions() * std::log(originalContext() / (times * 2 * std::numbers::pi)) /
             (2 * std::log(readAbove(thetaKey(), 1)));
    };
    double start = pairThatTurns(parameters.nonzero("beta_fast").value_or(32));
    double end = pairThatTurns(parameters.nonzero("beta_slow").value_or(1));
    if (auto truncate = parameters.find("truncate"); !truncate || truncate->boolean()) {
      start = std::floor(start);
      end = std::ceil(end);
    } else if (isPerLayerType()) {
      refuseDropped(*truncate, "true");
    }
    start = std::max(start, 0.0);
    end = std::min<double>(end, dimensions() - 1);
    return {start, end == start ? end + 0.001 : end};
  }

  graph::Frequencies yarn() const {
    double factor = stretch();
    auto [start, end] = yarnRamp();
    graph::Frequencies result;
    for (auto [pair, positions] : llvm::enumerate(positionsPerRadian())) {
      float kept = 1 - std::clamp((float(pair) - float(start)) / float(end - start), 0.0f, 1.0f);
      float slowedPart = 1 / (float(factor) * positions) * (1 - kept);
      float keptPart = 1 / positions * kept;
      result.radians.push_back(slowedPart + keptPart);
    }
    auto gain = [&](double weight) { return factor > 1 ? 0.1 * weight * std::log(factor) + 1 : 1; };
    auto numerator = parameters.nonzero("mscale");
    auto denominator = parameters.nonzero("mscale_all_dim");
    result.amplitude =
        amplitudeOr(numerator && denominator ? gain(*numerator) / gain(*denominator) : gain(1));
    return result;
  }

  std::vector<float> slowedBy(const JsonValue &list) const {
    std::vector<JsonValue> factors = list.elements();
    std::vector<float> positions = positionsPerRadian();
    if (factors.size() != positions.size())
      list.refuse(fmt::format("expected a factor for each of {} pairs, found {}", positions.size(),
                              factors.size()));
    std::vector<float> radians(factors.size());
    for (size_t pair = 0; pair < factors.size(); ++pair)
      radians[pair] = 1 / (float(readAbove(factors[pair], 0)) * positions[pair]);
    return radians;
  }

  graph::Frequencies longRope() const {
    double factor = stretch();
    int64_t original = originalContext();
    return {.originalContext = original,
            .radians = slowedBy(parameters.at("short_factor")),
            .longRadians = slowedBy(parameters.at("long_factor")),
            .amplitude =
                amplitudeOr(factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(original)) : 1)};
  }

  graph::Frequencies speeds() const {
    std::string scaling = type();
    parameters.refuseUnknownKeys();
    if (scaling == "linear")
      return {.theta = theta(), .factor = readAbove(parameters.at("factor"), 0)};
    if (scaling == "llama3")
      return llama3();
    if (scaling == "yarn")
      return yarn();
    if (scaling == "longrope")
      return longRope();
    return {.theta = theta()};
  }
};

} // namespace

graph::Frequencies readFrequencies(const Config &config, const RotarySpelling &spelling,
                                   int64_t headSize) {
  Rotary rotary{config, spelling, headSize};
  graph::Frequencies frequencies = rotary.speeds();
  if (rotary.dimensions() < headSize)
    frequencies.dimensions = rotary.dimensions();
  return frequencies;
}

} // namespace mpk::models
