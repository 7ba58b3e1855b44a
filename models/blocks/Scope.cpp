#include "models/blocks/Scope.h"

#include <fmt/format.h>

using mlir::Value;

namespace mpk::models {

std::string Scope::nameOf(std::string_view member) const {
  return name.empty() ? std::string(member) : fmt::format("{}.{}", name, member);
}

Scope Scope::operator/(std::string_view member) const {
  Scope inner = *this;
  inner.name = nameOf(member);
  return inner;
}

Value Scope::norm(Value input, int64_t width) const {
  builder.setName(name);
  Value weight = checkpoint.weight(nameOf("weight"), {width});
  if (norms.kind == Norm::Layer)
    return builder.layerNorm(input, weight, checkpoint.weight(nameOf("bias"), {width}),
                             norms.epsilon);
  return builder.rmsNorm(input, weight, norms.epsilon, norms.kind == Norm::OffsetRms);
}

Value Scope::linear(Value input, int64_t outputs, bool hasBias,
                    std::optional<Projection> part) const {
  builder.setName(part ? nameOf(part->name) : name);
  LinearModule module{name, outputs, graph::widthOf(input), isTransposed};
  Value weight = checkpoint.matrix(module, part);
  return builder.linear(input, weight, hasBias ? checkpoint.bias(module, part) : nullptr);
}

} // namespace mpk::models
