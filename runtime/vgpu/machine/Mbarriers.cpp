#include "runtime/vgpu/machine/Mbarriers.h"

#include "runtime/vgpu/check/Checker.h"

#include <cstring>

namespace mpk::vgpu {
namespace {

constexpr S64 kMaxCount = (1 << 20) - 1;
/// What a valid mbarrier's bytes hold, so that a write over them is noticed.
constexpr U64 kSeal = 0xfff7'ffd3'ffb9'ffe5;

void requireCount(const Issuer &by, U32 count) {
  if (count < 1 || count > kMaxCount)
    by.refuse("an mbarrier's arrival count is {}, not from 1 to {}", count, kMaxCount);
}

} // namespace

Mbarrier::Mbarrier(const Issuer &by, U32 offset, U32 count)
    : offset(offset), expectedArrivals(count), pendingArrivals(count) {
  requireCount(by, count);
}

void Mbarrier::arrive(const Issuer &by, U32 count) {
  requireCount(by, count);
  if (!wasPreviousPhaseSeen)
    by.refuse("arrival in phase {} of an mbarrier before any wait has seen phase {} complete",
              phase(), phase() - 1);
  if (count > pendingArrivals)
    by.refuse("{} arrivals at an mbarrier that lacks only {}", count, pendingArrivals);
  pendingArrivals -= count;
  advanceIfComplete(by);
}

void Mbarrier::arriveAfterCopies(const Issuer &by, U32 arrival, bool counts) {
  if (copyingWarps.empty() || copyingWarps.back().first.warp != by.warp ||
      copyingWarps.back().arrival != arrival)
    copyingWarps.push_back({by, 0, arrival});
  copyingWarps.back().lanes |= Mask(1) << by.lane;
  if (counts)
    arrive(by, 1);
}

void Mbarrier::expectBytes(const Issuer &by, U32 bytes) {
  if (pendingArrivals == 0)
    by.refuse("an mbarrier is told to expect bytes after the last arrival of its phase");
  addBytes(by, bytes);
}

void Mbarrier::completeBytes(const Issuer &by, U32 bytes) { addBytes(by, -S64(bytes)); }

void Mbarrier::addBytes(const Issuer &by, S64 bytes) {
  pendingBytes += bytes;
  if (std::abs(pendingBytes) > kMaxCount)
    by.refuse("an mbarrier's tx-count is {}, not from -{} to {}", pendingBytes, kMaxCount,
              kMaxCount);
  advanceIfComplete(by);
}

void Mbarrier::advanceIfComplete(const Issuer &by) {
  by.warp->hasPublished = true;
  if (pendingArrivals != 0 || pendingBytes > 0 || !copyingWarps.empty())
    return;
  // Copies of the next phase cannot be told from surplus ones of this phase, or the hardware
  // might count them towards this one.
  S64 surplus = -pendingBytes;
  for (const BulkCopy &copy : inFlight)
    surplus += copy.bytes;
  if (surplus != 0)
    by.refuse("phase {} of an mbarrier gets {} bytes more than it expects", phase(), surplus);
  if (Checker *checker = by.warp->checker)
    checker->completePhase(by.warp->block, offset);
  ++completedPhases;
  pendingArrivals = expectedArrivals;
  wasPreviousPhaseSeen = false;
}

bool Mbarrier::test(const Issuer &by, U32 parity) {
  if (parity > 1)
    by.refuse("a phase's parity is {}, not 0 or 1", parity);
  if (parity != phase() % 2) {
    wasPreviousPhaseSeen = true;
    return true;
  }
  if (lacksOnlyCopies() && !by.warp->launch.isTimed)
    landCopies();
  return false;
}

void Mbarrier::landCopies() {
  while (!copyingWarps.empty()) {
    CopyingWarp copying = copyingWarps.back();
    copyingWarps.pop_back();
    Warp &warp = *copying.first.warp;
    std::erase_if(warp.pendingCopies, [&](const PendingCopy &copy) {
      bool isDue =
          copy.arrival != 0 && copy.arrival <= copying.arrival && (copying.lanes >> copy.lane & 1);
      if (isDue)
        copy.land(warp.checker);
      return isDue;
    });
    advanceIfComplete(copying.first);
  }
  while (pendingArrivals == 0 && !inFlight.empty()) {
    BulkCopy copy = std::move(inFlight.front());
    inFlight.pop_front();
    copy.land();
    if (Checker *checker = copy.issuer.warp->checker)
      checker->endCopyOnMbarrier(copy.ticket, offset);
    completeBytes(copy.issuer, copy.bytes);
  }
}

void Mbarriers::initialize(const Issuer &by, U32 offset, U32 count) {
  if (!valid.try_emplace(offset, by, offset, count).second)
    by.refuse("the mbarrier at shared offset {} is still valid; mbarrier.inval must come first",
              offset);
  std::memcpy(by.warp->shared.data + offset, &kSeal, sizeof kSeal);
}

void Mbarriers::invalidate(const Issuer &by, U32 offset) {
  if (at(by, offset).hasCopies())
    by.refuse("an mbarrier is invalidated before a copy has signalled it");
  valid.erase(offset);
  std::memset(by.warp->shared.data + offset, U8(kPoison), sizeof kSeal);
}

Mbarrier &Mbarriers::at(const Issuer &by, U32 offset) {
  auto found = valid.find(offset);
  if (found == valid.end())
    by.refuse("there is no initialised mbarrier at shared offset {}", offset);
  if (std::memcmp(by.warp->shared.data + offset, &kSeal, sizeof kSeal) != 0)
    by.refuse("the mbarrier at shared offset {} was overwritten without mbarrier.inval", offset);
  return found->second;
}

void Mbarriers::requireNoCopies() const {
  for (const auto &[offset, mbarrier] : valid)
    if (!mbarrier.inFlight.empty())
      mbarrier.inFlight.front().issuer.refuse(
          "the block ended without waiting for a bulk copy into its shared memory");
}

} // namespace mpk::vgpu
