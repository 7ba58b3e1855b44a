#include "runtime/vgpu/machine/Block.h"

#include "runtime/vgpu/check/Checker.h"

namespace mpk::vgpu {
namespace {

// In ops. Long slices and turns keep a block's registers in the cache.
constexpr U64 kSlice = 1 << 13;
constexpr U64 kTurn = 1 << 19;
static_assert(32 * kSlice < kTurn, "every warp runs in every turn");

/// A round that is no longer than this and publishes nothing counts as polling. Every warp may
/// take part in the loop, through a barrier.
constexpr U64 longestPoll(size_t warps) { return 256 + 64 * warps; }
static_assert(longestPoll(32) < kSlice, "a warp that uses up its slice is working");

} // namespace

Block::Block(const Launch &launch, U64 linearIndex, size_t seat, Checker *checker)
    : launch(launch), linearIndex(linearIndex), index(coordinates(linearIndex, launch.gridSize)),
      seat(seat), sm(seat % launch.smCount), checker(checker) {
  const Kernel &kernel = launch.kernel;
  size_t warpCount = roundUp(volume(launch.blockSize), kWarpSize) / kWarpSize;
  Row poison;
  poison.fill(kPoison);
  rows.assign(warpCount * kernel.rowCount, poison);
  predicates.resize(warpCount * 2 * kernel.predicateCount);
  for (size_t operand = 0; operand < predicates.size(); operand += 2)
    predicates[operand] = kAllLanes;
  shared.assign(kernel.staticSharedBytes + launch.dynamicSharedBytes, std::byte(kPoison));
  local.assign(kernel.localStride() * kWarpSize * warpCount, std::byte(kPoison));

  if (checker)
    checker->startBlock(*this, warpCount);
  warps.reserve(warpCount);
  for (size_t warp = 0; warp < warpCount; ++warp) {
    warps.emplace_back(*this, warp,
                       WarpMemory{.rows = &rows[warp * kernel.rowCount],
                                  .constantsEnd = kernel.constants.data() + kernel.constants.size(),
                                  .predicates = &predicates[warp * 2 * kernel.predicateCount],
                                  .scratch = scratch.data(),
                                  .shared = {shared.data(), shared.size(), 0},
                                  .local = local.data() + kernel.localStride() * kWarpSize * warp});
    liveWarps |= 1u << warp;
  }
}

U64 Block::takeTurn() {
  U64 work = 0;
  U64 turn = checker ? checker->interleaving.length(kSlice, kTurn) : kTurn;
  while (work < turn && !isFinished()) {
    madeProgress = false;
    U64 executed = runRound(turn);
    if (!madeProgress && executed <= longestPoll(warps.size()))
      break;
    work += executed;
  }
  return work;
}

/// Runs the warps until each has yielded or waits at a barrier.
U64 Block::runRound(U64 turn) {
  U64 executed = 0;
  WarpSet yielded = 0;
  while (executed < turn) {
    WarpSet ready = liveWarps & ~waitingWarps & ~yielded;
    if (!ready)
      break;
    for (int number : SetBits(checker ? checker->interleaving.someOf(ready) : ready)) {
      Warp &warp = warps[number];
      executed += warp.run(kSlice);
      madeProgress |= std::exchange(warp.hasPublished, false);
      if (warp.liveLanes() == 0)
        retire(warp);
      else if (!warp.stoppedAtBarrier())
        yielded |= 1u << number;
    }
  }
  checkProgress();
  return executed;
}

void Block::retire(const Warp &warp) {
  liveWarps &= ~(1u << warp.index);
  madeProgress = true;
  requireWholeWarpgroup(warp.index / kWarpgroupWarps);
  for (Barrier &barrier : barriers)
    releaseIfComplete(barrier);
}

void Block::checkProgress() {
  if (liveWarps && liveWarps == waitingWarps)
    reportDeadlock();
  if (isFinished()) {
    mbarriers.requireNoCopies();
    bulkGroups.finish();
  }
}

void Block::arrive(Warp &warp, const Op *op, const Arrival &arrival) {
  auto refuse = [&](const std::string &reason) {
    warp.fault(op, warp.liveLanes(), CUDA_ERROR_ILLEGAL_INSTRUCTION, reason);
  };
  if (arrival.barrier >= barriers.size())
    refuse(fmt::format("barrier {} does not exist; a block has 0 to 15", arrival.barrier));
  if (arrival.threads % kWarpSize != 0)
    refuse(fmt::format("a barrier's {} threads are not a multiple of 32", arrival.threads));
  Barrier &barrier = barriers[arrival.barrier];
  if (barrier.arrivedWarps != 0 && barrier.threads != arrival.threads)
    refuse(fmt::format("warps disagree about the thread count of barrier {}", arrival.barrier));
  if (arrival.isAligned && arrival.threads == 0) {
    if (barrier.aligned && barrier.aligned != op)
      refuse("divergent .aligned barrier: another warp is at " +
             launch.kernel.describe(barrier.aligned));
    barrier.aligned = op;
  }

  barrier.threads = arrival.threads;
  ++barrier.arrivedWarps;
  barrier.votes.cast += std::popcount(warp.liveLanes());
  barrier.votes.inFavour += std::popcount(arrival.votes);
  if (arrival.waits) {
    barrier.waiting |= 1u << warp.index;
    waitingWarps |= 1u << warp.index;
    warp.stopAtBarrier(op);
  } else if (checker) {
    checker->arriveWithoutWaiting(warp, arrival.barrier);
  }
  releaseIfComplete(barrier);
}

void Block::meetWarpgroup(Warp &warp, const Op *op, U64 digest) {
  Meeting &meeting = meetings[warp.index / kWarpgroupWarps];
  if (meeting.waiting && meeting.op != op)
    Issuer{&warp, op, 0}.refuse("divergent warpgroup: another of its warps is at {}",
                                launch.kernel.describe(meeting.op));
  if (meeting.waiting && meeting.digest != digest)
    Issuer{&warp, op, 0}.refuse(
        "the warps of a warpgroup gave different wgmma instructions or matrix descriptors");
  meeting = {meeting.waiting | 1u << warp.index, op, digest};
  waitingWarps |= meeting.waiting;
  warp.stopAtBarrier(op);
  requireWholeWarpgroup(warp.index / kWarpgroupWarps);
  if (std::popcount(meeting.waiting) == kWarpgroupWarps)
    waitingWarps &= ~std::exchange(meeting.waiting, 0);
}

void Block::requireWholeWarpgroup(U32 number) const {
  constexpr WarpSet kMembers = (1 << kWarpgroupWarps) - 1;
  const Meeting &meeting = meetings[number];
  if (meeting.waiting && (~liveWarps >> number * kWarpgroupWarps & kMembers))
    warps[std::countr_zero(meeting.waiting)].fault(
        meeting.op, kAllLanes, CUDA_ERROR_ILLEGAL_INSTRUCTION,
        "divergent warpgroup: one of its warps has exited");
}

U32 Block::expectedWarps(const Barrier &barrier) const {
  return barrier.threads ? barrier.threads / kWarpSize : std::popcount(liveWarps);
}

void Block::releaseIfComplete(Barrier &barrier) {
  if (barrier.arrivedWarps < expectedWarps(barrier))
    return;
  for (int number : SetBits(barrier.waiting))
    warps[number].votes = barrier.votes;
  if (checker && barrier.arrivedWarps != 0) {
    std::array<Mask, 32> lanes = {};
    for (int number : SetBits(barrier.waiting))
      lanes[number] = warps[number].liveLanes();
    checker->completeBarrier(*this, &barrier - barriers.data(),
                             std::span(lanes).first(warps.size()));
  }
  waitingWarps &= ~barrier.waiting;
  barrier = {};
}

void Block::reportDeadlock() const {
  std::string waits;
  for (const Barrier &barrier : barriers)
    if (barrier.waiting)
      waits += fmt::format("; barrier {} has {} of {} warps", &barrier - barriers.data(),
                           barrier.arrivedWarps, expectedWarps(barrier));
  const Warp &warp = warps[std::countr_zero(liveWarps)];
  warp.fault(warp.stoppedAtBarrier(), warp.liveLanes(), CUDA_ERROR_LAUNCH_FAILED,
             "deadlock: every warp waits at a barrier" + waits);
}

} // namespace mpk::vgpu
