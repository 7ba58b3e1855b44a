#include "runtime/vgpu/check/Checker.h"
#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Rows.h"
#include "runtime/vgpu/machine/Block.h"

namespace mpk::vgpu {
namespace {

constexpr U8 kAligned = 1;
constexpr U8 kWaits = 2;

const Op *runArrival(Warp &warp, const Op *op, Mask lanes) {
  bool isAligned = op->mode & kAligned;
  if (!warp.gather(op, lanes, kAllLanes, isAligned))
    return nullptr;
  int lane = std::countr_zero(lanes);
  warp.block.arrive(warp, op,
                    {.barrier = warp.source(op->operands[0])[lane],
                     .threads = warp.source(op->operands[1])[lane],
                     .waits = (op->mode & kWaits) != 0,
                     .isAligned = isAligned,
                     .votes = warp.predicate(op->operands[2]) & lanes});
  return op + 1;
}

const Op *readCount(Warp &warp, const Op *op, Mask lanes) {
  writeLanes(warp.result(op->operands[0]), warp.votes.inFavour, lanes);
  return op + 1;
}

/// `mode` asks for all votes rather than any.
const Op *readVerdict(Warp &warp, const Op *op, Mask lanes) {
  bool verdict = op->mode ? warp.votes.inFavour == warp.votes.cast : warp.votes.inFavour != 0;
  warp.setPredicate(op->operands[0], verdict ? kAllLanes : 0, lanes);
  return op + 1;
}

void decodeBarrier(Emitter &emitter) {
  bool reduces = emitter.has("red");
  size_t first = reduces;
  size_t withoutCount = reduces ? 3 : 1;
  bool hasCount = emitter.has("arrive") || emitter.operandCount() > withoutCount;
  emitter.expectOperands(withoutCount + hasCount);
  Values sources = {
      emitter.source(first, kB32), hasCount ? emitter.source(first + 1, kB32) : Value::constant(0),
      reduces ? emitter.source(2 + hasCount, kPredicate) : Value::constant(0, kPredicate)};
  emitter.emit(runArrival, {}, sources).op.mode =
      (emitter.has("bar") || emitter.has("aligned") ? kAligned : 0) |
      (emitter.has("arrive") ? 0 : kWaits);
  if (emitter.has("popc"))
    emitter.emit(readCount, {emitter.result(0, kB32)}, {});
  else if (reduces)
    emitter.emit(readVerdict, {emitter.result(0, kPredicate)}, {}).op.mode = emitter.has("and");
}

const Op *runFence(Warp &warp, const Op *op, Mask lanes) {
  if (warp.checker)
    warp.checker->fence(warp, op, lanes);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return op + 1;
}

void decodeFence(Emitter &emitter) {
  emitter.expectOperands(0);
  emitter.emit(runFence, {}, {});
}

} // namespace

void addBarrierForms(Forms &forms) {
  forms.add("bar|barrier.cta?.sync|arrive.aligned?", decodeBarrier);
  forms.add("bar|barrier.cta?.red.popc.aligned?.u32", decodeBarrier);
  forms.add("bar|barrier.cta?.red.and|or.aligned?.pred", decodeBarrier);
  forms.add("membar.cta|gl|sys", decodeFence);
  forms.add("fence.sc|acq_rel|acquire|release?.cta|gpu|sys", decodeFence);
}

} // namespace mpk::vgpu
