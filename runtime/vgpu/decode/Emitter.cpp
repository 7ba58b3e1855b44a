#include "runtime/vgpu/decode/Emitter.h"

#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/machine/AddressSpace.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

/// Register `number` is the virtual registers 2 * number and, for a high half, the next.
Value virtualRegister(U32 number, Type type, bool isTemporary) {
  Slot low{type == kPredicate ? Slot::VirtualPredicate : Slot::VirtualRow, false, isTemporary,
           2 * number};
  Slot high = low;
  ++high.id;
  return {low, type.bits == 64 ? std::optional(high) : std::nullopt};
}

} // namespace

Value Value::constant(U64 bits, Type type) {
  if (type == kPredicate)
    return {Slot{Slot::ConstantPredicate, bits == 0}, {}};
  Value low{Slot{Slot::ConstantRow, false, false, U32(bits)}, {}};
  return type.bits == 64 ? join(low, constant(bits >> 32)) : low;
}

Value Value::operator!() const {
  Value negated = *this;
  negated.low.isNegated = !low.isNegated;
  return negated;
}

std::vector<std::string_view> splitOpcode(std::string_view opcode) {
  std::vector<std::string_view> words;
  for (size_t dot; (dot = opcode.find('.')) != opcode.npos; opcode.remove_prefix(dot + 1))
    words.push_back(opcode.substr(0, dot));
  words.push_back(opcode);
  return words;
}

Emitter::Emitter(const Symbols &symbols, const ptx::Entry &entry, Isa isa, Draft &draft)
    : isa(isa), symbols(symbols), draft(draft),
      carryFlag(virtualRegister(entry.registerCount, kPredicate, false)) {
  draft.virtualCount = 2 * (entry.registerCount + 1);
}

void Emitter::begin(const ptx::Statement &next) {
  statement = &next;
  words = splitOpcode(next.opcode);
  types.clear();
  for (std::string_view word : words)
    if (std::optional<Type> named = parseType(word))
      types.push_back(*named);
  guard = (next.guard ? result(*next.guard, kPredicate) : Value::constant(1, kPredicate)).low;
}

bool Emitter::has(std::string_view modifier) const {
  return std::ranges::find(words, modifier) != words.end();
}

size_t Emitter::which(std::initializer_list<std::string_view> modifiers) const {
  return std::ranges::find_if(modifiers, [&](std::string_view modifier) { return has(modifier); }) -
         modifiers.begin();
}

Space Emitter::space() const {
  if (has("shared") || has("shared::cta") || has("shared::cluster"))
    return Space::Shared;
  if (has("global") || has("const"))
    return Space::Global;
  if (has("param") || has("param::entry"))
    return Space::Param;
  return has("local") ? Space::Local : Space::Generic;
}

void Emitter::expectOperands(size_t count) const {
  if (operandCount() != count)
    refuse("expected {} operands, found {}", count, operandCount());
}

const ptx::Operand &Emitter::operand(size_t index) const {
  if (index >= operandCount())
    refuse("operand {} is missing", index + 1);
  return statement->operands[index];
}

std::span<const ptx::Operand> Emitter::elements(size_t index, size_t count) const {
  const ptx::Operand &written = operand(index);
  std::span<const ptx::Operand> found =
      written.kind == ptx::Operand::Vector ? written.elements : std::span(&written, 1);
  if (found.size() != count)
    refuse("operand {} must have {} elements, not {}", index + 1, count, found.size());
  return found;
}

U64 Emitter::integer(size_t index) const {
  if (operand(index).kind != ptx::Operand::Integer)
    refuse("operand {} must be an integer literal", index + 1);
  return operand(index).value;
}

bool Emitter::isPredicate(size_t index) const {
  auto found = symbols.findRegister(operand(index).name, statement->scope);
  return found && found->type == kPredicate;
}

std::optional<Value> Emitter::findRegister(const ptx::Operand &written, Type type, Fit fit) const {
  auto found = symbols.findRegister(written.name, statement->scope);
  if (written.kind != ptx::Operand::Name || !found)
    return std::nullopt;
  if (fit == Fit::Exact ? found->type.bits != type.bits : found->type.bits < type.bits)
    refuse("{} has {} bits where {} are needed", written.name, found->type.bits, type.bits);
  if (written.value != 0 || (written.isNegated && type != kPredicate))
    refuse("{} cannot be part of an expression", written.name);
  Value value = virtualRegister(found->number, found->type, false);
  return written.isNegated ? !value : value;
}

Value Emitter::source(const ptx::Operand &written, Type type, Fit fit) {
  if (written.kind != ptx::Operand::Name)
    return Value::constant(literalBits(written, type, statement->line), type);
  if (std::optional<Value> value = findRegister(written, type, fit))
    return type.bits == 64 ? *value : value->lowHalf();
  if (written.name == "WARP_SZ")
    return Value::constant(kWarpSize, type);
  if (type != kPredicate) {
    if (auto variable = symbols.findVariable(written.name, statement->scope))
      return Value::constant(variable->value + written.value, type);
    if (std::optional<Value> special = readSpecialRegister(*this, written.name))
      return type.bits == 64 ? *special : special->lowHalf();
  }
  refuse("'{}' is not declared, or is a special register that the virtual GPU lacks", written.name);
}

Value Emitter::result(const ptx::Operand &written, Type type, Fit fit) {
  if (written.name == "_")
    return temporary(type);
  if (std::optional<Value> value = findRegister(written, type, fit))
    return *value;
  refuse("'{}' is not a declared register", written.name);
}

Values Emitter::sources(size_t index, size_t count, Type type, Fit fit) {
  Values values;
  for (const ptx::Operand &element : elements(index, count))
    values.push_back(source(element, type, fit));
  return values;
}

Values Emitter::results(size_t index, size_t count, Type type, Fit fit) {
  Values values;
  for (const ptx::Operand &element : elements(index, count))
    values.push_back(result(element, type, fit));
  return values;
}

Values Emitter::resultAndPredicate(size_t index, Type type) {
  const ptx::Operand &written = operand(index);
  if (written.kind != ptx::Operand::Pair)
    return {result(written, type), temporary(kPredicate)};
  return {result(written.elements[0], type), result(written.elements[1], kPredicate)};
}

Emitter::Address Emitter::address(size_t index, Space space, size_t coordinates) {
  const ptx::Operand &written = operand(index);
  if (written.kind != ptx::Operand::Address)
    refuse("operand {} must be an address in brackets", index + 1);
  if (written.elements.size() != coordinates)
    refuse("operand {} must have {} coordinates, not {}", index + 1, coordinates,
           written.elements.size());
  if (written.name.empty())
    return {Value::constant(written.value, kB64), 0};

  if (auto base = symbols.findRegister(written.name, statement->scope)) {
    int needed = space == Space::Global || space == Space::Generic ? 64 : 32;
    if (base->type.bits < needed)
      refuse("{} has {} bits where {} are needed", written.name, base->type.bits, needed);
    Value value = virtualRegister(base->number, base->type, false);
    return {needed == 64 ? value : Value::join(value, Value::constant(0)), S64(written.value)};
  }
  auto variable = symbols.findVariable(written.name, statement->scope);
  if (!variable)
    refuse("'{}' is not declared", written.name);
  if (space != variable->space && space != Space::Generic)
    refuse("'{}' is in another state space", written.name);
  U64 window = space == Space::Generic ? genericWindow(variable->space) : 0;
  return {Value::constant(window + variable->value, kB64), S64(written.value)};
}

std::vector<size_t> Emitter::branchTargets(size_t index, bool isIndirect) const {
  std::vector<std::string_view> labels = {operand(index).name};
  if (isIndirect) {
    const auto *list = symbols.findBranchTargets(labels[0], statement->scope);
    if (!list)
      refuse("'{}' is not a list of branch targets", labels[0]);
    labels = *list;
  }
  std::vector<size_t> targets;
  for (std::string_view label : labels) {
    const size_t *target = symbols.findLabel(label, statement->scope);
    if (!target)
      refuse("there is no label '{}'", label);
    targets.push_back(*target);
  }
  return targets;
}

Value Emitter::temporary(Type type) {
  Value value = virtualRegister(draft.virtualCount / 2, type, true);
  draft.virtualCount += 2;
  return value;
}

DraftOp &Emitter::emit(const Handlers &handlers, const Values &results, const Values &sources) {
  DraftOp &emitted = draft.ops.emplace_back();
  emitted.op.run = handlers[isa];
  emitted.statement = statement;
  emitted.guard = guard;
  auto append = [&](const Value &value) {
    emitted.slots.push_back(value.low);
    if (value.high)
      emitted.slots.push_back(*value.high);
  };
  std::ranges::for_each(results, append);
  emitted.resultCount = emitted.slots.size();
  std::ranges::for_each(sources, append);
  return emitted;
}

} // namespace mpk::vgpu
