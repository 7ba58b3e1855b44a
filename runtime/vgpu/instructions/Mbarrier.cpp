// A launch has no clusters, so each block is its own, and .shared::cluster is its shared memory.

#include "runtime/vgpu/instructions/Mbarrier.h"

#include "runtime/vgpu/check/Checker.h"
#include "runtime/vgpu/instructions/Access.h"
#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/machine/Block.h"

namespace mpk::vgpu {
namespace {

// The bits of `mode`.
constexpr U8 kExpectsBytes = 1;
constexpr U8 kMustNotComplete = 2;
constexpr U8 kReleases = 4;
constexpr U8 kByParity = 8;

U32 offsetOf(const Issuer &by, int slot) {
  Place place = locate(*by.warp, by.op, by.lane, Access::of(by.op, slot, sizeof(U64), true));
  if (place.space != Space::Shared)
    by.warp->fault(by.op, kLaneBit[by.lane], CUDA_ERROR_INVALID_ADDRESS_SPACE,
                   "an mbarrier must be in shared memory");
  return place.offset;
}

U32 sourceOf(const Issuer &by, int slot) { return by.warp->source(by.op->operands[slot])[by.lane]; }

/// The opaque state that an arrival returns.
U64 stateOf(const Mbarrier &mbarrier, U32 phase) { return U64(mbarrier.offset + 1) << 32 | phase; }

U32 offsetToReset(const Issuer &by) {
  U32 offset = offsetOf(by, 0);
  if (Checker *checker = by.warp->checker)
    checker->resetMbarrier(*by.warp, by.op, by.lane, offset);
  return offset;
}

Mbarrier &toUpdate(const Issuer &by, int slot) {
  Mbarrier &mbarrier = locateMbarrier(by, slot);
  if (Checker *checker = by.warp->checker)
    checker->updateMbarrier(*by.warp, by.op, by.lane, mbarrier.offset, by.op->mode & kReleases);
  return mbarrier;
}

void initialize(const Issuer &by) {
  by.warp->block.mbarriers.initialize(by, offsetToReset(by), sourceOf(by, 2));
}

void invalidate(const Issuer &by) { by.warp->block.mbarriers.invalidate(by, offsetToReset(by)); }

void expectBytes(const Issuer &by) { toUpdate(by, 0).expectBytes(by, sourceOf(by, 2)); }

void completeBytes(const Issuer &by) { toUpdate(by, 0).completeBytes(by, sourceOf(by, 2)); }

void arrive(const Issuer &by) {
  Mbarrier &mbarrier = toUpdate(by, 2);
  U32 phase = mbarrier.phase();
  U32 count = sourceOf(by, 4);
  if (by.op->mode & kExpectsBytes)
    mbarrier.expectBytes(by, std::exchange(count, 1));
  mbarrier.arrive(by, count);
  if ((by.op->mode & kMustNotComplete) && mbarrier.phase() != phase)
    by.refuse("a .noComplete arrival completes its mbarrier's phase");
  setWideResult(*by.warp, by.op, by.lane, stateOf(mbarrier, phase));
}

U32 awaitedParity(const Issuer &by, const Mbarrier &mbarrier) {
  if (by.op->mode & kByParity)
    return sourceOf(by, 3);
  U64 state = wideSource(*by.warp, by.op, 3, by.lane);
  if (state != stateOf(mbarrier, mbarrier.phase()) &&
      state != stateOf(mbarrier, mbarrier.phase() - 1))
    by.refuse("the state is not from an arrival at this mbarrier in its current or previous phase");
  return state % 2;
}

/// `try_wait` gives up at once, as it may.
void wait(const Issuer &by) {
  Mbarrier &mbarrier = locateMbarrier(by, 1);
  bool isComplete = mbarrier.test(by, awaitedParity(by, mbarrier));
  if (Checker *checker = by.warp->checker)
    checker->testMbarrier(*by.warp, by.op, by.lane, mbarrier.offset, isComplete);
  if (!isComplete)
    by.warp->notePoll(by.op);
  by.warp->setPredicate(by.op->operands[0], isComplete ? kAllLanes : 0, kLaneBit[by.lane]);
}

/// Emits an op whose sources are the mbarrier's address, which follows the results, then `sources`.
Op &emitOperation(Emitter &emitter, Handler handler, const Values &results, const Values &sources) {
  bool hasOrder = emitter.has("relaxed") || emitter.has("release") || emitter.has("acquire");
  if (hasOrder != (emitter.has("cta") || emitter.has("cluster")))
    emitter.refuse("an ordering and a scope must be given together");
  return emitAccess(emitter, handler, results, results.size(), sources);
}

/// Of an instruction with an address and a count.
template <void (*Operation)(const Issuer &)>
void decodeCounted(Emitter &emitter) {
  emitter.expectOperands(2);
  emitOperation(emitter, forEachThread<Operation>, {}, {emitter.source(1, kB32)});
}

void decodeInvalidation(Emitter &emitter) {
  emitter.expectOperands(1);
  emitOperation(emitter, forEachThread<invalidate>, {}, {});
}

void decodeArrival(Emitter &emitter) {
  U8 mode = (emitter.has("expect_tx") ? kExpectsBytes : 0) |
            (emitter.has("noComplete") ? kMustNotComplete : 0);
  bool hasCount = mode != 0 || emitter.operandCount() > 2;
  emitter.expectOperands(2 + hasCount);
  if (emitter.has("shared::cluster") && emitter.operand(0).name != "_")
    emitter.refuse("an arrival in .shared::cluster returns no state; write _");
  emitOperation(emitter, forEachThread<arrive>, {emitter.result(0, kB64)},
                {hasCount ? emitter.source(2, kB32) : Value::constant(1)})
      .mode = mode | (emitter.has("relaxed") ? 0 : kReleases);
}

void decodeWait(Emitter &emitter) {
  bool hasTimeHint = emitter.has("try_wait") && emitter.operandCount() > 3;
  emitter.expectOperands(3 + hasTimeHint);
  bool byParity = emitter.has("parity");
  emitOperation(emitter, forEachThread<wait>, {emitter.result(0, kPredicate)},
                {emitter.source(2, byParity ? kB32 : kB64)})
      .mode = byParity ? kByParity : 0;
}

} // namespace

Mbarrier &locateMbarrier(const Issuer &by, int slot) {
  return by.warp->block.mbarriers.at(by, offsetOf(by, slot));
}

void addMbarrierForms(Forms &forms) {
  std::string own = ".shared|shared::cta?.b64";
  std::string any = ".cta|cluster?.shared|shared::cta|shared::cluster?.b64";
  forms.add("mbarrier.init" + own, decodeCounted<initialize>, 80);
  forms.add("mbarrier.inval" + own, decodeInvalidation, 80);
  forms.add("mbarrier.expect_tx.relaxed?" + any, decodeCounted<expectBytes>, 90);
  forms.add("mbarrier.complete_tx.relaxed?" + any, decodeCounted<completeBytes>, 90);
  // Of two forms that match, the first counts. The second has what sm_90 adds.
  forms.add("mbarrier.arrive.noComplete?.release?.cta?" + own, decodeArrival, 80);
  forms.add("mbarrier.arrive.expect_tx?.release|relaxed?" + any, decodeArrival, 90);
  forms.add("mbarrier.test_wait.parity?.acquire?.cta?" + own, decodeWait, 80);
  forms.add("mbarrier.test_wait|try_wait.parity?.acquire|relaxed?.cta|cluster?" + own, decodeWait,
            90);
}

} // namespace mpk::vgpu
