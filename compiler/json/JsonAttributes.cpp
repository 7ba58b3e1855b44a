#include "compiler/json/JsonAttributes.h"

#include "compiler/json/JsonFields.h"
#include "passes/graph/Formulas.h"

#include <fmt/format.h>

using namespace mlir;

namespace mpk {
namespace {

using Form = graph::Field::Form;

std::vector<float> readSpeeds(const std::optional<JsonValue> &list) {
  std::vector<float> speeds;
  if (!list)
    return speeds;
  for (const JsonValue &speed : list->elements())
    speeds.push_back(static_cast<float>(speed.number()));
  // The builder takes an empty list for an absent one.
  if (speeds.empty())
    list->refuse("expected a number for each pair, found none");
  return speeds;
}

graph::FrequenciesAttr readFrequencies(graph::GraphBuilder &builder, const JsonValue &json) {
  checkKeys(json, {"theta", "factor", "low_turns", "high_turns", "original_context", "radians",
                   "long_radians", "dimensions", "amplitude"});
  auto real = [&](std::string_view key) {
    return json.find(key) ? std::optional(json.at(key).number()) : std::nullopt;
  };
  auto extent = [&](std::string_view key) {
    return json.find(key) ? std::optional(readExtent(json.at(key))) : std::nullopt;
  };
  graph::Frequencies members{.theta =
                                 json.find("radians") ? real("theta") : json.at("theta").number(),
                             .factor = real("factor"),
                             .lowTurns = real("low_turns"),
                             .highTurns = real("high_turns"),
                             .originalContext = extent("original_context"),
                             .radians = readSpeeds(json.find("radians")),
                             .longRadians = readSpeeds(json.find("long_radians")),
                             .dimensions = extent("dimensions"),
                             .amplitude = real("amplitude")};
  graph::FrequenciesAttr frequencies;
  auto error = graph::captureError(*builder.getContext(),
                                   [&] { frequencies = builder.frequencies(members); });
  if (error)
    json.refuse(*error);
  return frequencies;
}

Attribute readActivation(Builder &builder, const JsonValue &name) {
  std::optional<graph::Activation> function = graph::symbolizeActivation(name.string());
  if (!function)
    name.refuse(fmt::format("expected silu, relu, gelu, gelu_tanh, soft_cap or scale, found {}",
                            name.excerpt()));
  return graph::ActivationAttr::get(builder.getContext(), *function);
}

std::string number(FloatAttr attribute) {
  return attribute ? toString(Scalar::ofReal(attribute.getValueAsDouble()),
                              *graph::elementTypeOf(attribute.getType()))
                   : "";
}

std::string number(IntegerAttr attribute) {
  return attribute ? fmt::to_string(attribute.getInt()) : "";
}

std::string numbers(ArrayAttr list) {
  if (!list)
    return "";
  auto each =
      llvm::map_to_vector(list.getAsRange<FloatAttr>(), [](FloatAttr one) { return number(one); });
  return fmt::format("[{}]", fmt::join(each, ", "));
}

std::string writeFrequencies(graph::FrequenciesAttr attribute) {
  return writeObject({{"theta", number(attribute.getTheta())},
                      {"factor", number(attribute.getFactor())},
                      {"low_turns", number(attribute.getLowTurns())},
                      {"high_turns", number(attribute.getHighTurns())},
                      {"original_context", number(attribute.getOriginalContext())},
                      {"dimensions", number(attribute.getDimensions())},
                      {"amplitude", number(attribute.getAmplitude())},
                      {"radians", numbers(attribute.getRadians())},
                      {"long_radians", numbers(attribute.getLongRadians())}});
}

} // namespace

int64_t readExtent(const JsonValue &json) { return json.integer(1, graph::kMaxExtent); }

Attribute readAttribute(graph::GraphBuilder &builder, Form form, const JsonValue &json) {
  switch (form) {
  case Form::Flag:
    return json.boolean() ? builder.getUnitAttr() : nullptr;
  case Form::Size:
    return builder.getI64IntegerAttr(readExtent(json));
  case Form::Positive:
    return builder.getF32FloatAttr(static_cast<float>(json.number()));
  case Form::Activation:
    return readActivation(builder, json);
  case Form::Frequencies:
    return readFrequencies(builder, json);
  default:
    llvm_unreachable("that is an operand's form");
  }
}

std::string writeAttribute(Form form, Attribute attribute) {
  if (!attribute)
    return "";
  switch (form) {
  case Form::Flag:
    return "true";
  case Form::Size:
    return number(cast<IntegerAttr>(attribute));
  case Form::Positive:
    return number(cast<FloatAttr>(attribute));
  case Form::Activation:
    return quoteJson(stringifyActivation(cast<graph::ActivationAttr>(attribute).getValue()));
  case Form::Frequencies:
    return writeFrequencies(cast<graph::FrequenciesAttr>(attribute));
  default:
    llvm_unreachable("that is an operand's form");
  }
}

} // namespace mpk
