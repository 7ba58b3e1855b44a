#include "models/Rotary.h"

#include "runtime/support/Error.h"

namespace mpk::models {
namespace {

constexpr double kDefaultTheta = 10000;

JsonValue findParameters(const Config &config) {
  if (auto scaling = config.find("rope_scaling"); scaling && !scaling->members().empty())
    return *scaling;
  return config.find("rope_parameters").value_or(JsonValue::parse("{}", "rope_parameters"));
}

std::string readType(const JsonValue &parameters) {
  auto type = parameters.find(parameters.find("rope_type") ? "rope_type" : "type");
  if (!type)
    return "default";
  if (!llvm::is_contained({"default", "linear", "llama3"}, type->string()))
    type->refuse(fmt::format("{} rotary is not supported; expected default, linear or llama3",
                             type->excerpt()));
  return type->string();
}

double readTheta(const Config &config, const JsonValue &parameters) {
  auto theta = parameters.find("rope_theta");
  if (!theta)
    theta = config.find("rope_theta");
  if (theta && theta->number() < 1)
    theta->refuse(fmt::format("expected at least 1, found {}", theta->excerpt()));
  return theta ? theta->number() : kDefaultTheta;
}

double readAbove(const JsonValue &json, double bound) {
  if (json.number() <= bound)
    json.refuse(fmt::format("expected more than {}, found {}", bound, json.excerpt()));
  return json.number();
}

int64_t readOriginalContext(const Config &config, const JsonValue &parameters) {
  constexpr std::string_view kKey = "original_max_position_embeddings";
  auto inner = parameters.find(kKey);
  return config.size(kKey, inner ? inner->integer(1, graph::kMaxExtent)
                                 : config.size("max_position_embeddings"));
}

} // namespace

graph::FrequenciesAttr readFrequencies(mlir::Builder &builder, const Config &config) {
  JsonValue parameters = findParameters(config);
  std::string type = readType(parameters);
  parameters.refuseOtherKeys({"rope_type", "type", "rope_theta", "factor", "low_freq_factor",
                              "high_freq_factor", "original_max_position_embeddings",
                              "partial_rotary_factor"});
  if (auto part = parameters.find("partial_rotary_factor"); part && part->number() != 1)
    part->refuse(
        fmt::format("partial rotary is not supported; expected 1, found {}", part->excerpt()));

  mlir::FloatAttr theta = builder.getF64FloatAttr(readTheta(config, parameters));
  mlir::FloatAttr factor, lowTurns, highTurns;
  mlir::IntegerAttr originalContext;
  if (type != "default")
    factor = builder.getF64FloatAttr(readAbove(parameters.at("factor"), 0));
  if (type == "llama3") {
    double low = readAbove(parameters.at("low_freq_factor"), 0);
    lowTurns = builder.getF64FloatAttr(low);
    highTurns = builder.getF64FloatAttr(readAbove(parameters.at("high_freq_factor"), low));
    originalContext = builder.getI64IntegerAttr(readOriginalContext(config, parameters));
  }
  return graph::FrequenciesAttr::get(builder.getContext(), theta, factor, lowTurns, highTurns,
                                     originalContext, /*radians=*/{});
}

} // namespace mpk::models
