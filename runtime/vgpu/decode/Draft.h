#ifndef MPK_RUNTIME_VGPU_DECODE_DRAFT_H
#define MPK_RUNTIME_VGPU_DECODE_DRAFT_H

#include "runtime/vgpu/machine/Kernel.h"

#include <span>

namespace mpk::vgpu {

/// An operand before registers are allocated: a virtual row or predicate, or a constant.
struct Slot {
  enum Kind : U8 { VirtualRow, VirtualPredicate, ConstantRow, ConstantPredicate };

  Kind kind = ConstantRow;
  bool isNegated = false;
  /// It lives within one instruction, so a guard does not make its old value matter.
  bool isTemporary = false;
  /// A virtual register's number, or a constant row's value.
  U32 id = 0;

  bool isVirtual() const { return kind == VirtualRow || kind == VirtualPredicate; }
  bool isPredicate() const { return kind == VirtualPredicate || kind == ConstantPredicate; }
};

struct DraftOp {
  Op op;
  const ptx::Statement *statement = nullptr;
  Slot guard;
  /// The results, then the sources.
  std::vector<Slot> slots;
  size_t resultCount = 0;
  /// Where it may jump: indices of statements while the kernel is emitted, then of ops.
  std::vector<size_t> targets;
  bool isIndirect = false;
  /// Lanes that execute it do not reach the next op.
  bool endsPath = false;
  /// It only holds more operands for the op before it, so it must stay there.
  bool isAppendix = false;

  std::span<const Slot> results() const { return std::span(slots).first(resultCount); }
  std::span<const Slot> sources() const { return std::span(slots).subspan(resultCount); }
  /// It copies each source to a result, and neither packs nor unpacks.
  bool isPlainMove() const {
    return statement->opcode.starts_with("mov.") && sources().size() == resultCount;
  }
};

struct Draft {
  std::vector<DraftOp> ops;
  U32 virtualCount = 0;
};

} // namespace mpk::vgpu

#endif
