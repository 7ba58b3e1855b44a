#include "runtime/tasks/Operation.h"

#include "runtime/tasks/Kinds.h"
#include "runtime/tasks/Matrix.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <fmt/format.h>

namespace mpk {
namespace {

std::string_view describe(BufferKind kind) {
  constexpr std::string_view kNames[] = {"a weight",  "a rotary table", "a cache",    "scratch",
                                         "an output", "an input",       "a constant", "an inbox"};
  return kNames[static_cast<int>(kind)];
}

} // namespace

std::unique_ptr<Operation> Operation::create(const Program &program, const Operator &op) {
#define MPK_ENTRY(name, make) {name, make},
  static const std::map<std::string, std::unique_ptr<Operation> (*)(Subject)> makers = {
      MPK_TASK_KINDS(MPK_ENTRY)};
#undef MPK_ENTRY
  auto maker = makers.find(op.kind);
  if (maker == makers.end()) {
    std::vector<std::string_view> kinds;
    kinds.reserve(makers.size());
    for (const auto &[kind, make] : makers)
      kinds.push_back(kind);
    throw BadInput("there is no kind '{}'; expected one of {}", op.kind, fmt::join(kinds, ", "));
  }
  // The others need a step's rows, and the padding of its buffers.
  bool suitsNetworks = op.kind == "generic" || op.kind == "product" || op.kind == "end";
  if (program.isNetwork && !suitsNetworks)
    throw BadInput("a network cannot have a task of the kind '{}'", op.kind);
  for (const auto &[role, buffer] : op.operands)
    if (program.buffers[buffer].dimensions && !suitsNetworks)
      throw BadInput("'{}' must not have dimensions, which make it dense", role);
  std::unique_ptr<Operation> operation = maker->second({program, op});
  operation->refuseLeftovers();
  return operation;
}

int64_t Operation::streamedBytes(const Tile &tile, int64_t /*position*/) const {
  int64_t total = 0;
  for (const Access &access : accesses(tile))
    if (const Buffer &buffer = program.buffers[access.buffer]; buffer.kind == BufferKind::Weight)
      total += access.rows.size() * buffer.bytesOfColumns(access.columns).size();
  return total;
}

void Operation::AccessList::read(const Operand &operand) {
  if (operand)
    read(operand, {0, operand->rows()}, {0, operand->columns()});
}

void Operation::AccessList::read(const Operand &operand, Range rows, Range columns) {
  if (operand)
    push_back({operand.index, rows, columns, false});
}

void Operation::AccessList::write(const Operand &operand, Range rows, Range columns) {
  if (operand)
    push_back({operand.index, rows, columns, true});
}

Operation::Operand Operation::takeAny(unsigned slot, std::string_view role, Need need,
                                      std::vector<BufferKind> kinds) {
  std::optional<uint32_t> index = op.operand(role);
  if (!index) {
    if (need == Need::Required)
      throw BadInput("the operand '{}' is missing", role);
    return {};
  }
  const Buffer &buffer = program.buffers[*index];
  if (std::ranges::find(kinds, buffer.kind) == kinds.end())
    throw BadInput("'{}' must be {}, found {}", role, describe(kinds.front()),
                   describe(buffer.kind));
  takenOperands.emplace(role);
  buffersBySlot.at(slot) = index;
  return {&buffer, *index, role};
}

Operation::Operand Operation::take(unsigned slot, std::string_view role, Need need,
                                   std::vector<BufferKind> kinds) {
  Operand operand = takeAny(slot, role, need, std::move(kinds));
  if (operand && operand->packing)
    throw BadInput("'{}' cannot be packed", role);
  return operand;
}

Operation::Operand Operation::takeMatrix(unsigned slot, std::string_view role, Need need) {
  Operand operand = takeAny(slot, role, need, {BufferKind::Weight});
  return operand && operand->packing ? operand : takeWeight(slot, role, need);
}

Operation::Operand Operation::takeWeight(unsigned slot, std::string_view role, Need need) {
  Operand operand = take(slot, role, need, {BufferKind::Weight});
  if (operand && !isTunedType(operand->type))
    expectType(operand, ElementType::F32);
  return operand;
}

Operation::Operand Operation::checkRows(Operand operand) const {
  if (operand) {
    expectShape(operand, {program.options.maxRows, operand->columns()});
    if (!isTunedType(operand->type) || operand->kind == BufferKind::Output)
      expectType(operand, ElementType::F32);
  }
  return operand;
}

Operation::Operand Operation::takeRows(unsigned slot, std::string_view role, Need need) {
  Operand operand = checkRows(take(slot, role, need, {BufferKind::Scratch}));
  expectType(operand, ElementType::F32);
  return operand;
}

Operation::Operand Operation::takeNarrowableRows(unsigned slot, std::string_view role) {
  return checkRows(take(slot, role, Need::Required, {BufferKind::Scratch}));
}

Operation::Operand Operation::takeResult(unsigned slot) {
  return checkRows(take(slot, "output", Need::Required, {BufferKind::Scratch, BufferKind::Output}));
}

template <typename T>
const T &Operation::takeParameter(const std::string &name, std::string_view what) {
  auto parameter = op.parameters.find(name);
  if (parameter == op.parameters.end() || !std::holds_alternative<T>(parameter->second))
    throw BadInput("expected {} as the parameter '{}'", what, name);
  takenParameters.insert(name);
  return std::get<T>(parameter->second);
}

int64_t Operation::takeInteger(const std::string &name, int64_t least, int64_t most) {
  int64_t value = takeParameter<int64_t>(name, "an integer");
  if (value < least || value > most)
    throw BadInput("'{}' must be {} to {}, found {}", name, least, most, value);
  return value;
}

int64_t Operation::takePowerOfTwo(const std::string &name, int64_t least, int64_t most) {
  int64_t value = takeInteger(name, least, most);
  if (!std::has_single_bit(static_cast<uint64_t>(value)))
    throw BadInput("'{}' must be a power of two, found {}", name, value);
  return value;
}

bool Operation::takeFlag(const std::string &name) {
  return op.parameters.contains(name) && takeInteger(name, 0, 1) == 1;
}

float Operation::takeReal(const std::string &name) {
  auto value = static_cast<float>(takeParameter<double>(name, "a float"));
  if (!std::isfinite(value))
    throw BadInput("'{}' must be finite, found {}", name, value);
  return value;
}

const std::string &Operation::takeString(const std::string &name) {
  return takeParameter<std::string>(name, "a string");
}

Specialisation::TypeName Operation::takeActivation() {
  static const std::map<std::string, std::string> types = {
      {"silu", "Silu"}, {"relu", "Relu"}, {"gelu", "Gelu"}, {"gelu_tanh", "GeluTanh"}};
  if (!op.parameters.contains("activation"))
    return {"Identity"};
  const std::string &name = takeString("activation");
  if (name == "soft_cap")
    return takeSoftCap();
  if (!types.contains(name))
    throw BadInput("'activation' must be silu, relu, gelu, gelu_tanh or soft_cap, found '{}'",
                   name);
  return {types.at(name)};
}

Specialisation::TypeName Operation::takeSoftCap() {
  return {fmt::format("SoftCap<{:#x}>", std::bit_cast<uint32_t>(takeReal("cap")))};
}

void Operation::expectShape(const Operand &operand, const std::vector<int64_t> &shape) {
  if (operand && operand->shape != shape)
    throw BadInput("'{}' must be {}, found {}", operand.role, fmt::join(shape, "x"),
                   fmt::join(operand->shape, "x"));
}

void Operation::expectType(const Operand &operand, ElementType type) {
  if (operand && operand->type != type)
    throw BadInput("'{}' must hold {}, found {}", operand.role, toString(type),
                   toString(operand->type));
}

Specialisation::TypeName Operation::typeOf(ElementType type) { return {deviceTypeOf(type)}; }

Specialisation::TypeName Operation::typeOf(const Operand &operand) {
  return operand ? typeOf(operand->type) : Specialisation::TypeName{"Absent"};
}

Specialisation::TypeName Operation::typeOfGain(const Operand &weight, bool hasUnitOffset) {
  if (weight && hasUnitOffset)
    return {fmt::format("OnePlus<{}>", deviceTypeOf(weight->type))};
  return typeOf(weight);
}

void Operation::refuseLeftovers() const {
  for (const auto &[role, buffer] : op.operands)
    if (!takenOperands.contains(role))
      throw BadInput("this {} has no use for an operand '{}'", op.kind, role);
  for (const auto &[name, value] : op.parameters)
    if (!takenParameters.contains(name))
      throw BadInput("this {} has no use for a parameter '{}'", op.kind, name);
}

} // namespace mpk
