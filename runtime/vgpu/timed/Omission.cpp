#include "runtime/vgpu/timed/Omission.h"

#include "runtime/vgpu/instructions/WarpgroupOperands.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

const Op *doNothing(Warp &, const Op *op, Mask) { return op + 1; }

const Op *gather(Warp &warp, const Op *op, Mask lanes) {
  return warp.gather(op, lanes, kAllLanes, true) ? op + 1 : nullptr;
}

/// The sums follow `Factors` registers.
template <int Factors>
const Op *passSums(Warp &warp, const Op *op, Mask lanes) {
  if (!gather(warp, op, lanes))
    return nullptr;
  std::array<Row, kTensorSums> sums;
  for (int index = 0; index < kTensorSums; ++index)
    sums[index] = warp.source(op->operands[kTensorSums + Factors + index]);
  for (int index = 0; index < kTensorSums; ++index)
    warp.result(op->operands[index]) = sums[index];
  return op + 1;
}

bool isWeakLoad(const Cost &cost) {
  return (cost.kind == Cost::Load || cost.kind == Cost::LoadMatrices) &&
         cost.semantics.scope == Scope::None;
}

bool onlyComputes(const DraftOp &op, const Cost &cost) {
  return cost.kind <= Cost::Arithmetic && op.resultCount != 0;
}

bool hasAny(std::span<const Slot> slots, const std::vector<bool> &isNeeded) {
  return std::ranges::any_of(slots, [&](const Slot &slot) { return isNeeded[slot.id]; });
}

std::vector<bool> findNeeded(const Draft &draft, const std::vector<Cost> &costs) {
  std::vector<bool> isNeeded(draft.virtualCount);
  bool hasGrown = true;
  auto need = [&](const Slot &slot) {
    if (slot.isVirtual() && !isNeeded[slot.id])
      isNeeded[slot.id] = hasGrown = true;
  };
  while (std::exchange(hasGrown, false))
    for (size_t index = draft.ops.size(); index-- > 0;) {
      const DraftOp &op = draft.ops[index];
      need(op.guard);
      if (costs[index].kind == Cost::Tensor)
        std::ranges::for_each(op.sources().last(kTensorSums), need);
      else if (costs[index].kind == Cost::Product)
        need(op.sources()[kProductAdds]);
      else if (!onlyComputes(op, costs[index]) || hasAny(op.results(), isNeeded))
        std::ranges::for_each(op.sources(), need);
    }
  return isNeeded;
}

} // namespace

void omitProducts(Draft &draft, const std::vector<Cost> &costs) {
  std::vector<bool> isNeeded = findNeeded(draft, costs);
  for (size_t index = 0; index < costs.size(); ++index) {
    DraftOp &op = draft.ops[index];
    const Cost &cost = costs[index];
    if (cost.kind == Cost::Tensor)
      op.op.run = op.sources().size() == kTensorSums + 6 ? passSums<6> : passSums<3>;
    else if (cost.kind == Cost::Product)
      op.op.run = omitWarpgroupProduct;
    else if ((onlyComputes(op, cost) || isWeakLoad(cost)) && !hasAny(op.results(), isNeeded))
      op.op.run = cost.kind == Cost::LoadMatrices ? gather : doNothing;
  }
}

} // namespace mpk::vgpu
