#ifndef MPK_RUNTIME_VGPU_DECODE_EMITTER_H
#define MPK_RUNTIME_VGPU_DECODE_EMITTER_H

#include "runtime/vgpu/Fault.h"
#include "runtime/vgpu/decode/Draft.h"
#include "runtime/vgpu/decode/Isa.h"
#include "runtime/vgpu/decode/Symbols.h"

namespace mpk::vgpu {

/// A register or constant: one slot, or the two halves of 64 bits.
struct Value {
  Slot low;
  std::optional<Slot> high;

  static Value constant(U64 bits, Type type = kB32);
  static Value join(const Value &low, const Value &high) { return {low.low, high.low}; }
  Value lowHalf() const { return {low, {}}; }
  Value highHalf() const { return {*high, {}}; }
  /// Of a predicate. As a result, it stores the opposite of what is computed.
  Value operator!() const;
};

using Values = std::vector<Value>;

/// `ld`, `st` and `cvt` take registers that are wider than their type.
enum class Fit { Exact, OrWider };

/// The name and the modifiers of an opcode.
std::vector<std::string_view> splitOpcode(std::string_view opcode);

/// Turns statements into ops. The decoder of an instruction form reads the current statement
/// through this, and emits its ops.
class Emitter {
public:
  struct Address {
    /// Always 64 bits.
    Value base;
    S64 displacement;
  };

  Emitter(const Symbols &symbols, const ptx::Entry &entry, Isa isa, Draft &draft);

  void begin(const ptx::Statement &next);

  bool has(std::string_view modifier) const;
  /// The place in `modifiers` of the one that the opcode has, or their number if it has none.
  size_t which(std::initializer_list<std::string_view> modifiers) const;
  /// The opcode's types, in order.
  Type type(size_t index = 0) const { return types.at(index); }
  Space space() const;

  size_t operandCount() const { return statement->operands.size(); }
  void expectOperands(size_t count) const;
  const ptx::Operand &operand(size_t index) const;
  /// The operands in braces, or one without.
  std::span<const ptx::Operand> elements(size_t index, size_t count) const;
  U64 integer(size_t index) const;
  bool isPredicate(size_t index) const;

  Value source(const ptx::Operand &written, Type type, Fit fit = Fit::Exact);
  Value result(const ptx::Operand &written, Type type, Fit fit = Fit::Exact);
  Value source(size_t index, Type type, Fit fit = Fit::Exact) {
    return source(operand(index), type, fit);
  }
  Value result(size_t index, Type type, Fit fit = Fit::Exact) {
    return result(operand(index), type, fit);
  }
  Values sources(size_t index, size_t count, Type type, Fit fit = Fit::Exact);
  Values results(size_t index, size_t count, Type type, Fit fit = Fit::Exact);
  /// `d|p`, of which the predicate is optional.
  Values resultAndPredicate(size_t index, Type type);
  /// That of a tensor map is followed by coordinates, which are the operand's elements.
  Address address(size_t index, Space space, size_t coordinates = 0);
  std::vector<size_t> branchTargets(size_t index, bool isIndirect) const;

  Value temporary(Type type);
  /// The carry flag of extended-precision arithmetic.
  Value carry() const { return carryFlag; }

  /// Appends an op under the statement's guard. The reference lasts until the next.
  DraftOp &emit(const Handlers &handlers, const Values &results, const Values &sources);

  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args &&...args) const {
    refusePtx(statement->line, "{}: {}", statement->opcode,
              fmt::format(format, std::forward<Args>(args)...));
  }

  const Isa isa;

private:
  std::optional<Value> findRegister(const ptx::Operand &written, Type type, Fit fit) const;

  const Symbols &symbols;
  Draft &draft;
  Value carryFlag;
  const ptx::Statement *statement = nullptr;
  std::vector<std::string_view> words;
  std::vector<Type> types;
  Slot guard;
};

} // namespace mpk::vgpu

#endif
