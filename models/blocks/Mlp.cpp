#include "models/blocks/Mlp.h"

#include <fmt/format.h>

using mlir::Value;

namespace mpk::models {

graph::Activation readActivation(const JsonValue &name) {
  using enum graph::Activation;
  constexpr std::pair<std::string_view, graph::Activation> kNames[] = {
      {"silu", Silu},
      {"swish", Silu},
      {"relu", Relu},
      {"gelu", Gelu},
      {"gelu_python", Gelu},
      {"gelu_new", GeluTanh},
      {"gelu_fast", GeluTanh},
      {"gelu_accurate", GeluTanh},
      {"gelu_pytorch_tanh", GeluTanh},
      {"gelu_python_tanh", GeluTanh}};
  for (const auto &[known, function] : kNames)
    if (known == name.string())
      return function;
  refuseUnsupported(name, fmt::format("{} is not supported; expected {}", name.excerpt(),
                                      fmt::join(llvm::make_first_range(kNames), ", ")));
}

Mlp readMlp(const Config &config, std::string_view activationKey) {
  return {.width = config.size("intermediate_size"),
          .activation = readActivation(config.at(activationKey)),
          .hasBias = config.declares("mlp_bias") && config.flag("mlp_bias")};
}

Value Mlp::build(const Scope &layer, Value input) const {
  Scope scope = layer / names.module;
  auto widen = [&](std::string_view module, Projection part) {
    return names.gateUp.empty() ? (scope / module).linear(input, width, hasBias)
                                : (scope / names.gateUp).linear(input, 2 * width, hasBias, part);
  };
  bool isGated = !names.gate.empty();
  Value wide = scope.builder.activation(widen(isGated ? names.gate : names.up, {"gate", {width}}),
                                        activation);
  if (isGated)
    wide = scope.builder.mul(wide, widen(names.up, {"up", {width, width}}));
  return (scope / names.down).linear(wide, graph::widthOf(input), hasBias);
}

} // namespace mpk::models
