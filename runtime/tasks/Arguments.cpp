#include "runtime/tasks/Arguments.h"

#include <fmt/format.h>

namespace mpk {

Operand Arguments::bind(std::string role, const OperandType &type, bool isRequired) {
  Operand operand{.slot = nextSlot++, .role = std::move(role)};
  if (recorded) {
    recorded->operands.push_back({operand.role, type, isRequired});
    return operand;
  }
  std::optional<uint32_t> index = boundOp->operand(operand.role);
  if (!index)
    return operand;
  operand.index = *index;
  operand.buffer = &boundProgram->buffers[*index];
  return operand;
}

std::vector<Operand> Arguments::numbered(std::string_view stem, unsigned count,
                                         const OperandType &type) {
  std::vector<Operand> operands;
  operands.reserve(count);
  for (unsigned i = 0; i < count; ++i)
    operands.push_back(optional(fmt::format("{}{}", stem, i), type));
  return operands;
}

} // namespace mpk
