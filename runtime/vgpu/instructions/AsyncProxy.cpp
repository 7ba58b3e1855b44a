// Bulk copies without tensor maps, and the fences that go with them.

#include "runtime/vgpu/check/Checker.h"
#include "runtime/vgpu/instructions/Access.h"
#include "runtime/vgpu/instructions/BulkOperands.h"
#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Mbarrier.h"
#include "runtime/vgpu/machine/Block.h"

namespace mpk::vgpu {
namespace {

constexpr U32 kGranule = 16;

BulkCopy issue(const Issuer &by, Space to, Space from) {
  auto sourceAt = [&](int slot) { return by.warp->source(by.op->operands[slot])[by.lane]; };
  U32 bytes = sourceAt(kBulkSize);
  if (bytes % kGranule != 0)
    by.refuse("a bulk copy's size is {}, which is not a multiple of {}", bytes, kGranule);
  auto locateEnd = [&](Space space, int slot) {
    S32 displacement = sourceAt(slot + 2);
    Place place = locate(*by.warp, by.op, by.lane,
                         {space, slot, displacement, bytes, kGranule, slot == kBulkTo});
    U64 address = wideSource(*by.warp, by.op, slot, by.lane) + displacement;
    return std::pair(
        Storage{place.pointer(), bytes, place.storage.flip},
        Checker::Extent{space, space == Space::Global ? address : place.offset, bytes});
  };
  auto [destination, written] = locateEnd(to, kBulkTo);
  auto [source, read] = locateEnd(from, kBulkFrom);
  BulkCopy copy(by, destination, source);
  if (Checker *checker = by.warp->checker)
    copy.ticket =
        checker->beginCopy(*by.warp, by.op, by.lane, {&read, 1}, written, /*isBulk=*/true);
  return copy;
}

void load(const Issuer &by) {
  Mbarrier &mbarrier = locateMbarrier(by, kBulkMbarrier);
  // A use that orders nothing, as a failed wait is.
  if (Checker *checker = by.warp->checker)
    checker->testMbarrier(*by.warp, by.op, by.lane, mbarrier.offset, /*succeeded=*/false);
  mbarrier.inFlight.push_back(issue(by, Space::Shared, Space::Global));
  by.warp->hasPublished = true;
}

void store(const Issuer &by) {
  by.warp->block.bulkGroups.add(issue(by, Space::Global, Space::Shared));
}

void commit(const Issuer &by) { by.warp->block.bulkGroups.commit(by); }

/// `mode` is .read.
void await(const Issuer &by) { by.warp->block.bulkGroups.await(by, by.op->immediate, by.op->mode); }

Values copySources(Emitter &emitter, Space to, Space from) {
  Emitter::Address destination = emitter.address(0, to);
  Emitter::Address source = emitter.address(1, from);
  return {destination.base, Value::constant(destination.displacement), source.base,
          Value::constant(source.displacement), emitter.source(2, kB32)};
}

void decodeLoad(Emitter &emitter) {
  emitter.expectOperands(4 + emitter.has("L2::cache_hint"));
  Values sources = copySources(emitter, Space::Shared, Space::Global);
  Emitter::Address mbarrier = emitter.address(3, Space::Shared);
  sources.push_back(mbarrier.base);
  Op &op = emitter.emit(forEachThread<load>, {}, sources).op;
  op.immediate = mbarrier.displacement;
  op.space = Space::Shared;
}

void decodeStore(Emitter &emitter) {
  emitter.expectOperands(3 + emitter.has("L2::cache_hint"));
  emitter.emit(forEachThread<store>, {}, copySources(emitter, Space::Global, Space::Shared));
}

void decodeCommit(Emitter &emitter) {
  emitter.expectOperands(0);
  emitter.emit(forEachThread<commit>, {}, {});
}

void decodeWait(Emitter &emitter) {
  emitter.expectOperands(1);
  Op &op = emitter.emit(forEachThread<await>, {}, {}).op;
  op.immediate = U32(emitter.integer(0));
  op.mode = emitter.has("read");
}

/// `mode` has a bit for each space that it covers.
const Op *runFence(Warp &warp, const Op *op, Mask lanes) {
  if (warp.checker)
    for (int space : SetBits(op->mode))
      warp.checker->proxyFence(warp, lanes, Space(space));
  return op + 1;
}

/// `fence.mbarrier_init` covers none: it matters only between the blocks of a cluster.
void decodeFence(Emitter &emitter) {
  constexpr U8 kGlobal = 1 << int(Space::Global);
  constexpr U8 kShared = 1 << int(Space::Shared);
  constexpr std::array<U8, 5> kSpaces = {0, kGlobal, kShared, kShared, kGlobal | kShared};
  emitter.expectOperands(0);
  emitter.emit(runFence, {}, {}).op.mode =
      kSpaces[emitter.which({"mbarrier_init", "global", "shared::cta", "shared::cluster"})];
}

/// A policy is only a hint, so its bits say no more than whether lines are evicted first.
void decodePolicy(Emitter &emitter) {
  emitter.expectOperands(emitter.operandCount() > 1 ? 2 : 1);
  emitMove(emitter, emitter.result(0, kB64), Value::constant(emitter.has("L2::evict_first"), kB64));
}

} // namespace

void addAsyncProxyForms(Forms &forms) {
  forms.add("cp.async.bulk.shared::cta|shared::cluster.global.mbarrier::complete_tx::bytes"
            ".L2::cache_hint?",
            decodeLoad, 90);
  forms.add("cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint?", decodeStore, 90);
  forms.add("createpolicy.fractional.L2::evict_first|L2::evict_last|L2::evict_normal.b64",
            decodePolicy, 80);
  forms.add("cp.async.bulk.commit_group", decodeCommit, 90);
  forms.add("cp.async.bulk.wait_group.read?", decodeWait, 90);
  forms.add("fence.proxy.async.global|shared::cta|shared::cluster?", decodeFence, 90);
  forms.add("fence.mbarrier_init.release.cluster", decodeFence, 90);
}

} // namespace mpk::vgpu
