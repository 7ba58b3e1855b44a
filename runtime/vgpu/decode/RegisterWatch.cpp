#include "runtime/vgpu/decode/RegisterWatch.h"

#include "runtime/vgpu/instructions/WarpgroupOperands.h"
#include "runtime/vgpu/machine/Warp.h"

#include <algorithm>
#include <numeric>

namespace mpk::vgpu {
namespace {

constexpr U32 kUnwatched = RegisterUse::kConstant;

const Op *watch(Warp &warp, const Op *op, Mask lanes) {
  const RegisterUse &use = warp.launch.kernel.registerUses[op->immediate];
  Products &products = warp.products;
  std::vector<Products::Register> &registers = products.registers;
  auto requireDone = [&](U32 group, const char *what) {
    if (group > products.awaited)
      warp.fault(op, lanes, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 fmt::format("{} of a wgmma that no {}", what,
                             group > products.committed ? "wgmma.commit_group has put in a group"
                                                        : "wgmma.wait_group has waited for"));
  };
  auto requireFence = [&](U32 index) {
    if (std::max(registers[index].fencesNeeded, 1u) > products.fences)
      warp.fault(op, lanes, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "no wgmma.fence comes between a wgmma and the last write of its registers");
  };

  if (use.kind == RegisterUse::Move) {
    for (size_t index = 0; index < use.written.size(); ++index)
      registers[use.written[index]] = use.read[index] == RegisterUse::kConstant
                                          ? Products::Register()
                                          : registers[use.read[index]];
    return op + 1;
  }
  for (U32 index : use.read) {
    requireDone(registers[index].sumOf, "a read of an accumulator");
    if (use.kind == RegisterUse::Product) {
      requireFence(index);
      registers[index].factorOf = products.openGroup();
    }
  }
  for (U32 index : use.written) {
    requireDone(registers[index].factorOf, "a write to a register of A");
    if (use.kind == RegisterUse::Product) {
      requireFence(index);
      registers[index].sumOf = products.openGroup();
    } else {
      requireDone(registers[index].sumOf, "a write to an accumulator");
      registers[index].fencesNeeded = products.fences + 1;
    }
  }
  return op + 1;
}

/// The instruction's other ops, such as the read of a special register, all have results.
bool isProduct(const DraftOp &op) {
  return op.resultCount == 0 && op.statement->opcode.starts_with("wgmma.mma_async");
}

std::span<const Slot> factorsOf(const DraftOp &product) {
  bool hasThem = (product.op.mode & kProductHasFragment) != 0;
  return product.sources().subspan(kProductA, hasThem ? kFragmentRegisters : 0);
}

/// For each virtual register, its place among those that moves connect with a `wgmma`.
std::vector<U32> findWatched(const Draft &draft, U32 &count) {
  std::vector<U32> leaders(draft.virtualCount);
  std::iota(leaders.begin(), leaders.end(), 0);
  auto leaderOf = [&](U32 id) {
    while (leaders[id] != id)
      id = leaders[id] = leaders[leaders[id]];
    return id;
  };
  for (const DraftOp &op : draft.ops)
    if (op.isPlainMove())
      for (size_t slot = 0; slot < op.resultCount; ++slot)
        if (op.sources()[slot].isVirtual())
          leaders[leaderOf(op.sources()[slot].id)] = leaderOf(op.results()[slot].id);

  std::vector<bool> isWatched(draft.virtualCount);
  for (const DraftOp &op : draft.ops)
    if (op.isAppendix || isProduct(op))
      for (const Slot &slot : op.isAppendix ? op.results() : factorsOf(op))
        if (slot.isVirtual())
          isWatched[leaderOf(slot.id)] = true;
  std::vector<U32> places(draft.virtualCount);
  for (U32 id = 0; id < draft.virtualCount; ++id)
    places[id] = isWatched[leaderOf(id)] ? count++ : kUnwatched;
  return places;
}

RegisterUse useOf(std::span<const DraftOp> ops, const std::vector<U32> &places) {
  auto placeOf = [&](const Slot &slot) { return slot.isVirtual() ? places[slot.id] : kUnwatched; };
  auto collect = [&](std::span<const Slot> slots, std::vector<U32> &found) {
    for (const Slot &slot : slots)
      if (placeOf(slot) != kUnwatched)
        found.push_back(placeOf(slot));
  };
  const DraftOp &op = ops.front();
  RegisterUse use{isProduct(op)      ? RegisterUse::Product
                  : op.isPlainMove() ? RegisterUse::Move
                                     : RegisterUse::Ordinary};
  if (use.kind == RegisterUse::Product) {
    collect(factorsOf(op), use.read);
    for (size_t next = 1; ops[next].isAppendix; ++next)
      collect(ops[next].results(), use.written);
  } else if (use.kind == RegisterUse::Move) {
    collect(op.results(), use.written);
    for (size_t slot = 0; slot < op.resultCount; ++slot)
      if (placeOf(op.results()[slot]) != kUnwatched)
        use.read.push_back(placeOf(op.sources()[slot]));
  } else if (!op.isAppendix) {
    collect(op.results(), use.written);
    collect(op.sources(), use.read);
  }
  return use;
}

} // namespace

void watchProductRegisters(Draft &draft, Kernel &kernel) {
  if (std::ranges::none_of(draft.ops, isProduct))
    return;
  std::vector<U32> places = findWatched(draft, kernel.watchedRegisters);
  std::vector<DraftOp> ops;
  std::vector<Cost> costs;
  std::vector<size_t> newIndices;
  for (size_t index = 0; index < draft.ops.size(); ++index) {
    DraftOp &op = draft.ops[index];
    newIndices.push_back(ops.size());
    if (RegisterUse use = useOf(std::span(draft.ops).subspan(index), places);
        !use.written.empty() || !use.read.empty()) {
      DraftOp &watcher = ops.emplace_back();
      watcher.op = {.run = watch, .immediate = S64(kernel.registerUses.size())};
      watcher.statement = op.statement;
      watcher.guard = op.guard;
      kernel.registerUses.push_back(std::move(use));
    }
    ops.push_back(std::move(op));
    if (!kernel.costs.empty()) {
      costs.resize(ops.size());
      costs.back() = kernel.costs[index];
    }
  }
  for (DraftOp &op : ops)
    for (size_t &target : op.targets)
      target = newIndices[target];
  draft.ops = std::move(ops);
  kernel.costs = std::move(costs);
}

} // namespace mpk::vgpu
