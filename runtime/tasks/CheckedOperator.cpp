#include "runtime/tasks/CheckedOperator.h"

#include "runtime/tasks/Kinds.h"
#include "runtime/tasks/Matrix.h"

#include <bit>
#include <fmt/format.h>

namespace mpk {
namespace {

/// In the prompt plan an operand may have a row for each output instead. Its kind's regions then
/// lie outside it unless that is meant.
void checkStepRows(CheckedOperator::Subject subject, const Signature &signature) {
  int64_t outputs = subject.program.options.maxRows;
  int64_t rows = subject.plan.isPrompt ? subject.plan.rows : outputs;
  for (const auto &[role, type, isRequired] : signature.operands) {
    std::optional<uint32_t> index = subject.op.operand(role);
    if (!index || !type.hasStepRows)
      continue;
    const Buffer &buffer = subject.program.buffers[*index];
    if (buffer.shape.size() != 2 || (buffer.rows() != rows && buffer.rows() != outputs))
      throw BadInput("'{}' must be {}x{}, found {}", role, rows, buffer.columns(),
                     fmt::join(buffer.shape, "x"));
  }
}

} // namespace

std::unique_ptr<CheckedOperator> CheckedOperator::create(Subject subject) {
  const Operator &op = subject.op;
  const TaskKind &kind = TaskKinds::all()[op.kind];
  if (subject.program.isNetwork && !kind.suitsNetworks)
    throw BadInput("a network cannot have a task of the kind '{}'", op.kind);
  if (kind.planKinds == (subject.plan.isPrompt ? PlanKinds::Decode : PlanKinds::Prompt))
    throw BadInput("{} can have a task of the kind '{}'",
                   subject.plan.isPrompt ? "only a decode plan" : "only the prompt plan", op.kind);
  kind.signature.check(op, subject.program.buffers);
  checkStepRows(subject, kind.signature);
  for (const auto &[role, buffer] : op.operands)
    if (subject.program.buffers[buffer].dimensions && !kind.suitsNetworks)
      throw BadInput("'{}' must not have dimensions, which make it dense", role);
  std::unique_ptr<CheckedOperator> checked = kind.make(subject);
  checked->kindsSignature = &kind.signature;
  for (size_t slot = 0; slot < kind.signature.operands.size(); ++slot)
    checked->buffersBySlot[slot] = op.operand(kind.signature.operands[slot].name);
  return checked;
}

int64_t CheckedOperator::streamedBytes(const Tile &tile, int64_t /*position*/) const {
  int64_t total = 0;
  for (const Access &access : accesses(tile))
    if (const Buffer &buffer = program.buffers[access.buffer]; buffer.kind == BufferKind::Weight)
      total += access.rows.size() * buffer.bytesOfColumns(access.columns).size();
  return total;
}

void CheckedOperator::AccessList::read(const Operand &operand) {
  if (operand)
    read(operand, {0, operand->rows()}, {0, operand->columns()});
}

void CheckedOperator::AccessList::read(const Operand &operand, Range rows, Range columns) {
  if (operand)
    push_back({operand.index, rows, columns, false});
}

void CheckedOperator::AccessList::write(const Operand &operand) {
  if (operand)
    write(operand, {0, operand->rows()}, {0, operand->columns()});
}

void CheckedOperator::AccessList::write(const Operand &operand, Range rows, Range columns) {
  if (operand)
    push_back({operand.index, rows, columns, true});
}

void CheckedOperator::refuse(const Operand &operand) const {
  if (operand)
    throw BadInput("this {} has no use for an operand '{}'", op.kind, operand.role);
}

Specialisation::TypeName
CheckedOperator::typeOfActivation(std::optional<std::string_view> activation,
                                  const OptionalParameter<float> &cap) const {
  static const std::map<std::string_view, std::string> types = {
      {"silu", "Silu"}, {"relu", "Relu"}, {"gelu", "Gelu"}, {"gelu_tanh", "GeluTanh"}};
  if (activation == "soft_cap")
    return {fmt::format("SoftCap<{:#x}>", std::bit_cast<uint32_t>(cap.needed()))};
  refuse(cap);
  return {activation ? types.at(*activation) : "Identity"};
}

Specialisation::TypeName
CheckedOperator::typeOfActivation(std::optional<std::string_view> activation,
                                  const OptionalParameter<float> &cap,
                                  const OptionalParameter<float> &scale) const {
  refuse(activation == "scale" ? cap : scale);
  if (activation == "scale")
    return {fmt::format("Scale<{:#x}>", std::bit_cast<uint32_t>(scale.needed()))};
  return typeOfActivation(activation, cap);
}

void CheckedOperator::expectShape(const Operand &operand, const std::vector<int64_t> &shape) {
  if (operand && operand->shape != shape)
    throw BadInput("'{}' must be {}, found {}", operand.role, fmt::join(shape, "x"),
                   fmt::join(operand->shape, "x"));
}

void CheckedOperator::expectType(const Operand &operand, ElementType type) {
  if (operand && operand->type != type)
    throw BadInput("'{}' must hold {}, found {}", operand.role, toString(type),
                   toString(operand->type));
}

/// The loader makes such a vector a permutation, and checks no other.
void CheckedOperator::checkOrder(const Operand &order) {
  if (order && (!order->derivation || !order->derivation->format))
    throw BadInput("'order' must be that of a quantised matrix's columns");
}

Specialisation::TypeName CheckedOperator::typeOf(ElementType type) { return {deviceTypeOf(type)}; }

Specialisation::TypeName CheckedOperator::typeOf(const Operand &operand) {
  return operand ? typeOf(operand->type) : Specialisation::TypeName{"Absent"};
}

Specialisation::TypeName CheckedOperator::typeOfGain(const Operand &weight, bool hasUnitOffset) {
  if (weight && hasUnitOffset)
    return {fmt::format("OnePlus<{}>", deviceTypeOf(weight->type))};
  return typeOf(weight);
}

} // namespace mpk
