#include "runtime/vgpu/timed/MachineCode.h"

#include "runtime/vgpu/timed/Footprint.h"
#include "runtime/vgpu/timed/Opcode.h"

#include <set>

namespace mpk::vgpu {
namespace {

constexpr U32 kInstructionBytes = 16;

Opcode opcodeOf(const DraftOp &op) { return Opcode(op.statement->opcode); }

/// For each virtual register, the ops that read it, and how many write it.
struct Uses {
  explicit Uses(const Draft &draft) : readers(draft.virtualCount), writers(draft.virtualCount) {
    for (size_t index = 0; index < draft.ops.size(); ++index) {
      const DraftOp &op = draft.ops[index];
      for (const Slot &slot : op.results())
        ++writers[slot.id];
      for (const Slot &slot : op.sources())
        if (slot.isVirtual())
          readers[slot.id].push_back(index);
      if (op.guard.isVirtual())
        readers[op.guard.id].push_back(index);
    }
  }

  std::vector<std::vector<size_t>> readers;
  std::vector<U32> writers;
};

bool isIntegerAddition(const Opcode &opcode) {
  return opcode.is("add", "sub") && opcode.has("s32", "u32", "s64", "u64");
}

bool isLogical(const Opcode &opcode) { return opcode.is("and", "or", "xor", "not"); }

bool canFuse(const DraftOp &first, const DraftOp &second) {
  Opcode producer = opcodeOf(first);
  Opcode consumer = opcodeOf(second);
  if (isIntegerAddition(consumer))
    return isIntegerAddition(producer) || (producer.is("mul") && producer.has("lo", "wide")) ||
           (producer.is("shl") && !first.sources().back().isVirtual());
  return isLogical(consumer) && (isLogical(producer) || producer.is("setp"));
}

bool isDisplacement(const Draft &draft, const std::vector<Cost> &costs, const DraftOp &op,
                    const std::vector<size_t> &readers) {
  auto addressesWithIt = [&](size_t reader) {
    Cost::Kind kind = costs[reader].kind;
    std::span<const Slot> sources = draft.ops[reader].sources();
    auto isIt = [&](const Slot &slot) { return slot.isVirtual() && slot.id == op.results()[0].id; };
    return kind >= Cost::LoadMatrices && kind <= Cost::Copy &&
           (kind == Cost::Copy || isIt(sources.front()));
  };
  return isIntegerAddition(opcodeOf(op)) && !op.sources()[op.resultCount].isVirtual() &&
         std::ranges::all_of(readers, addressesWithIt);
}

/// The place of a register among the results of a vector load.
struct Piece {
  size_t load;
  size_t position;
};

std::vector<std::optional<Piece>> findPieces(const Draft &draft, const std::vector<Cost> &costs) {
  std::vector<std::optional<Piece>> pieces(draft.virtualCount);
  for (bool hasGrown = true; std::exchange(hasGrown, false);)
    for (size_t index = 0; index < draft.ops.size(); ++index) {
      const DraftOp &op = draft.ops[index];
      Cost::Kind kind = costs[index].kind;
      bool loads = (kind == Cost::Load || kind == Cost::LoadMatrices) && op.resultCount > 1;
      bool moves = op.isPlainMove();
      for (size_t position = 0; position < op.resultCount && (loads || moves); ++position) {
        std::optional<Piece> &piece = pieces[op.results()[position].id];
        if (piece)
          continue;
        if (loads)
          piece = {index, position};
        else if (const Slot &source = op.sources()[position]; source.isVirtual())
          piece = pieces[source.id];
        hasGrown |= piece.has_value();
      }
    }
  return pieces;
}

U8 countMoves(std::span<const Slot> tuple, const std::vector<std::optional<Piece>> &pieces) {
  auto pieceOf = [&](const Slot &slot) {
    return slot.isVirtual() ? pieces[slot.id] : std::nullopt;
  };
  std::optional<Piece> first = pieceOf(tuple.front());
  bool isInPlace = first && first->position % tuple.size() == 0;
  U8 count = 0;
  for (size_t position = 0; position < tuple.size(); ++position) {
    std::optional<Piece> piece = pieceOf(tuple[position]);
    count += piece.has_value();
    isInPlace = isInPlace && piece && piece->load == first->load &&
                piece->position == first->position + position;
  }
  return isInPlace ? 0 : count;
}

bool readsAny(const DraftOp &op, const std::set<U32> &registers) {
  return std::ranges::any_of(op.sources(), [&](const Slot &slot) {
    return slot.isVirtual() && registers.contains(slot.id);
  });
}

void addResults(const DraftOp &op, std::set<U32> &registers) {
  for (const Slot &slot : op.results())
    registers.insert(slot.id);
}

bool outlastsBlock(const Draft &draft, const std::vector<Cost> &costs, size_t load, size_t end) {
  std::set<U32> loaded;
  addResults(draft.ops[load], loaded);
  for (size_t index = load + 1; index < end; ++index) {
    if (!readsAny(draft.ops[index], loaded))
      continue;
    if (costs[index].kind != Cost::Free)
      return false;
    addResults(draft.ops[index], loaded);
  }
  return true;
}

} // namespace

void fuseOps(const Draft &draft, const ControlFlow &flow, std::vector<Cost> &costs) {
  Uses uses(draft);
  // A machine instruction takes in one op at most.
  std::vector<bool> isFull(draft.ops.size());
  for (const BasicBlock &block : flow.blocks)
    for (size_t index = block.begin; index < block.end; ++index) {
      const DraftOp &op = draft.ops[index];
      if (costs[index].kind != Cost::Arithmetic || op.resultCount == 0 || op.guard.isVirtual() ||
          isFull[index] || uses.writers[op.results()[0].id] != 1)
        continue;
      const std::vector<size_t> &readers = uses.readers[op.results()[0].id];
      if (readers.empty())
        continue;
      size_t reader = readers.front();
      if (isDisplacement(draft, costs, op, readers)) {
        costs[index].kind = Cost::Free;
      } else if (readers.size() == 1 && reader > index && reader < block.end && !isFull[reader] &&
                 canFuse(op, draft.ops[reader])) {
        costs[index].kind = Cost::Free;
        isFull[reader] = true;
        // IMAD.WIDE multiplies and adds 64 bits in one instruction.
        if (opcodeOf(op).is("mul")) {
          costs[reader].issueSlots = costs[index].issueSlots;
          costs[reader].latency = costs[index].latency;
          costs[reader].unit = costs[index].unit;
          costs[reader].unitCycles = costs[index].unitCycles;
        }
      }
    }
}

void addTupleMoves(const Draft &draft, std::vector<Cost> &costs) {
  constexpr size_t kAddressSlots = 2;
  std::vector<std::optional<Piece>> pieces = findPieces(draft, costs);
  for (size_t index = 0; index < costs.size(); ++index) {
    std::span<const Slot> sources = draft.ops[index].sources();
    Cost &cost = costs[index];
    if (cost.kind == Cost::Tensor) {
      // A has twice the registers of B.
      size_t third = (sources.size() - kTensorSums) / 3;
      cost.issueSlots += countMoves(sources.first(2 * third), pieces) +
                         countMoves(sources.subspan(2 * third, third), pieces);
    } else if (cost.kind == Cost::Store && sources.size() > kAddressSlots + 1) {
      cost.issueSlots += countMoves(sources.subspan(kAddressSlots), pieces);
    }
  }
}

void markCarriedLoads(const Draft &draft, const ControlFlow &flow, std::vector<Cost> &costs) {
  for (const BasicBlock &block : flow.blocks)
    for (size_t index = block.begin; index < block.end; ++index)
      costs[index].isCarriedLoad = costs[index].kind == Cost::Load &&
                                   draft.ops[index].op.space == Space::Global &&
                                   costs[index].semantics.scope == Scope::None &&
                                   outlastsBlock(draft, costs, index, block.end);
}

void layOutCode(std::vector<Cost> &costs) {
  U64 bytes = 0;
  for (Cost &cost : costs) {
    cost.codeLine = U32(bytes / kLineBytes);
    if (cost.kind != Cost::Free)
      bytes += U64(kInstructionBytes) * cost.issueSlots;
  }
}

} // namespace mpk::vgpu
