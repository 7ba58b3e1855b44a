// A copy is as unkind as PTX allows: it spoils its destination when it is issued, and reads its
// source only when its thread waits for it.

#include "runtime/vgpu/instructions/Access.h"
#include "runtime/vgpu/instructions/Lanewise.h"
#include "runtime/vgpu/instructions/Mbarrier.h"

namespace mpk::vgpu {
namespace {

/// The sources are the destination, the source, its size, and the destination's displacement.
const Op *issueCopy(Warp &warp, const Op *op, Mask lanes) {
  Access write{Space::Shared, 0, S32(warp.source(op->operands[5])[0]), op->bytes, op->bytes, true};
  const Row &sourceBytes = warp.source(op->operands[4]);
  for (int lane : SetBits(lanes)) {
    if (sourceBytes[lane] > op->bytes)
      warp.fault(
          op, kLaneBit[lane], CUDA_ERROR_ILLEGAL_INSTRUCTION,
          fmt::format("a copy of {} bytes has a source of {}", op->bytes, sourceBytes[lane]));
    PendingCopy copy{locate(warp, op, lane, write).pointer(),
                     nullptr,
                     0,
                     warp.committedGroups[lane],
                     op->bytes,
                     U8(sourceBytes[lane]),
                     U8(lane)};
    if (copy.sourceBytes != 0) {
      Place from = locate(warp, op, lane,
                          {Space::Global, 2, op->immediate, copy.sourceBytes, op->bytes, false});
      copy.from = from.pointer();
      copy.flip = from.storage.flip;
    }
    if (warp.checker)
      copy.ticket = warp.checker->beginCopy(
          warp, op, lane,
          std::array{Checker::Extent{Space::Global, wideSource(warp, op, 2, lane) + op->immediate,
                                     copy.sourceBytes}},
          {Space::Shared, U64(copy.to - warp.shared.data), copy.bytes}, /*isBulk=*/false);
    if (copy.bytes == sizeof(Quad))
      storeAs(copy.to, Quad(kPoison));
    else
      std::memset(copy.to, U8(kPoison), copy.bytes);
    warp.pendingCopies.push_back(copy);
  }
  return op + 1;
}

MPK_INLINE const Op *commitGroup(Warp &warp, const Op *op, Mask lanes) {
  Lanes groups = loadAs<Lanes>(warp.committedGroups.data());
  storeAs(warp.committedGroups.data(), select(lanes, groups + 1, groups));
  return op + 1;
}

/// Lands the copies that at least `immediate` commits have followed.
const Op *awaitCopies(Warp &warp, const Op *op, Mask lanes) {
  std::erase_if(warp.pendingCopies, [&](const PendingCopy &copy) {
    bool isDue = (lanes & kLaneBit[copy.lane]) &&
                 warp.committedGroups[copy.lane] - copy.group >= op->immediate;
    if (isDue)
      copy.land(warp.checker);
    return isDue;
  });
  return op + 1;
}

/// `mode` is .noinc.
const Op *arriveAfterCopies(Warp &warp, const Op *op, Mask lanes) {
  U32 arrival = ++warp.copyArrivals;
  std::array<U32, kWarpSize> offsets = {};
  for (int lane : SetBits(lanes)) {
    Issuer by{&warp, op, lane};
    Mbarrier &mbarrier = locateMbarrier(by, 0);
    if (warp.checker)
      warp.checker->updateMbarrier(warp, op, lane, mbarrier.offset, /*releases=*/false);
    mbarrier.arriveAfterCopies(by, arrival, op->mode);
    offsets[lane] = mbarrier.offset;
  }
  for (PendingCopy &copy : warp.pendingCopies) {
    if (copy.arrival == 0 && (lanes & kLaneBit[copy.lane])) {
      copy.arrival = arrival;
      copy.mbarrier = offsets[copy.lane];
    }
  }
  return op + 1;
}

Value sourceSize(Emitter &emitter, U64 bytes) {
  size_t withoutSize = 3 + emitter.has("L2::cache_hint");
  bool hasSize = emitter.operandCount() > withoutSize;
  emitter.expectOperands(withoutSize + hasSize);
  if (!hasSize)
    return Value::constant(bytes);
  if (!emitter.isPredicate(3))
    return emitter.source(3, kB32);
  Value size = emitter.temporary(kB32);
  emitter.emit(handlersOf([](bool ignoresSource, U32 whole) { return ignoresSource ? 0 : whole; }),
               {size}, {emitter.source(3, kPredicate), Value::constant(bytes)});
  return size;
}

void decodeCopy(Emitter &emitter) {
  U64 bytes = emitter.integer(2);
  if (bytes != 16 && (emitter.has("cg") || (bytes != 4 && bytes != 8)))
    emitter.refuse("cannot copy {} bytes; .ca copies 4, 8 or 16, and .cg 16", bytes);
  Emitter::Address to = emitter.address(0, Space::Shared);
  Emitter::Address from = emitter.address(1, Space::Global);
  Op &op =
      emitter
          .emit(issueCopy, {},
                {to.base, from.base, sourceSize(emitter, bytes), Value::constant(to.displacement)})
          .op;
  op.immediate = from.displacement;
  op.bytes = bytes;
}

} // namespace

void addAsyncCopyForms(Forms &forms) {
  forms.add("cp.async.ca|cg.shared|shared::cta.global.L2::cache_hint?.L2::64B|L2::128B|L2::256B?",
            decodeCopy, 80);
  forms.add(
      "cp.async.mbarrier.arrive.noinc?.shared|shared::cta?.b64",
      [](Emitter &emitter) {
        emitter.expectOperands(1);
        emitAccess(emitter, arriveAfterCopies, {}, 0, {}).mode = emitter.has("noinc");
      },
      80);
  forms.add(
      "cp.async.commit_group",
      [](Emitter &emitter) {
        emitter.expectOperands(0);
        emitter.emit(kVectorised<commitGroup>, {}, {});
      },
      80);
  forms.add(
      "cp.async.wait_group",
      [](Emitter &emitter) {
        emitter.expectOperands(1);
        emitter.emit(awaitCopies, {}, {}).op.immediate = S64(U32(emitter.integer(0))) + 1;
      },
      80);
  forms.add(
      "cp.async.wait_all",
      [](Emitter &emitter) {
        emitter.expectOperands(0);
        emitter.emit(awaitCopies, {}, {});
      },
      80);
}

} // namespace mpk::vgpu
