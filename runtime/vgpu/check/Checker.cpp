// The checker's account of blocks, barriers, fences, copies and mbarriers.

#include "runtime/vgpu/check/Checker.h"

#include "runtime/vgpu/machine/Block.h"

namespace mpk::vgpu {
namespace {

/// About a second of the kernel's time.
constexpr int kIdleSweepsOfDeadlock = 1000;
constexpr U32 kMbarrierBytes = 8;

bool isRelaxed(const Launch &launch, const Op *op) {
  return launch.kernel.infoOf(op).opcode.find(".relaxed") != std::string::npos;
}

std::vector<size_t> seatsOf(std::span<const Launch> launches) {
  std::vector<size_t> seats;
  for (const Launch &launch : launches)
    seats.push_back(launch.seatCount());
  return seats;
}

} // namespace

Checker::Checker(std::span<const Launch> launches)
    : interleaving(launches.front().checking->seed, seatsOf(launches)), launches(launches),
      gpus(launches.size()) {
  for (const Launch &launch : launches) {
    blocksPerGpu = std::max(blocksPerGpu, volume(launch.gridSize));
    gpus[gpuOf(launch)].semantics.resize(launch.kernel.ops.size());
    gpus[gpuOf(launch)].blocksBySeat.resize(launch.seatCount());
  }
}

U32 Checker::numberOf(const Block &block) const {
  return U32(gpuOf(block.launch) * blocksPerGpu + block.linearIndex);
}

Checker::BlockState &Checker::stateOf(const Block &block) const {
  return *gpus[gpuOf(block.launch)].blocksBySeat[block.seat];
}

const Semantics &Checker::semanticsOf(const Warp &warp, const Op *op) {
  const Launch &launch = warp.launch;
  std::optional<Semantics> &known = gpus[gpuOf(launch)].semantics[op - launch.kernel.ops.data()];
  if (!known)
    known = Semantics::of(launch.kernel.infoOf(op).opcode);
  return *known;
}

void Checker::startBlock(const Block &block, size_t warpCount) {
  const Launch &launch = block.launch;
  U64 sharedBytes = launch.kernel.staticSharedBytes + launch.dynamicSharedBytes;
  gpus[gpuOf(launch)].blocksBySeat[block.seat] = std::make_unique<BlockState>(BlockState{
      {numberOf(block), warpCount}, {}, std::vector<ByteMask>(sharedBytes / kGranuleBytes + 1)});
}

void Checker::syncWarp(Warp &warp, Mask lanes, const Row &members) {
  while (lanes) {
    Mask group = lanes & members[std::countr_zero(lanes)];
    stateOf(warp.block).order.syncWarp(warp.index, group);
    lanes &= ~group;
  }
}

void Checker::arriveWithoutWaiting(Warp &warp, U32 barrier) {
  stateOf(warp.block).order.arrive(barrier, warp.index, warp.liveLanes());
}

void Checker::completeBarrier(const Block &block, U32 barrier, std::span<const Mask> waiting) {
  U64 threads = 0;
  for (Mask lanes : waiting)
    threads += std::popcount(lanes);
  stateOf(block).order.completeBarrier(barrier, waiting, threads == volume(block.launch.blockSize));
}

void Checker::fence(Warp &warp, const Op *op, Mask lanes) {
  stateOf(warp.block).order.fence(warp.index, lanes, semanticsOf(warp, op));
}

void Checker::proxyFence(Warp &warp, Mask lanes, Space space) {
  stateOf(warp.block).order.proxyFence(warp.index, lanes, space);
}

U32 Checker::beginCopy(Warp &warp, const Op *op, int lane, std::span<const Extent> from, Extent to,
                       bool isBulk) {
  if (freeTickets.empty()) {
    freeTickets.push_back(copies.size());
    copies.emplace_back();
  }
  U32 ticket = freeTickets.back();
  freeTickets.pop_back();
  Copy &copy = copies[ticket];
  copy = {&warp.block, warp.index, lane, std::move(copy.from), to};
  copy.from.assign(from.begin(), from.end());
  for (const Extent &piece : from)
    check({.warp = warp,
           .op = op,
           .lane = lane,
           .extent = piece,
           .reads = true,
           .isBulk = isBulk,
           .ticket = ticket});
  check({.warp = warp,
         .op = op,
         .lane = lane,
         .extent = to,
         .writes = true,
         .isBulk = isBulk,
         .ticket = ticket});
  return ticket;
}

void Checker::stamp(U32 ticket, const Moment &moment, bool alsoWrites) {
  const Copy &copy = copies[ticket];
  auto stampOne = [&](auto &records) {
    // Those of a copy in flight are among the newest.
    for (auto record = records.rbegin(); record != records.rend(); ++record)
      if (record->moment.time == Record::kInFlight + ticket)
        return void(record->moment = moment);
  };
  auto forEach = [&](const Extent &extent, auto Granule::*records) {
    forEachGranule(windowOffset(extent.address), extent.bytes, [&](U64 offset, ByteMask) {
      stampOne(Shadow::granule(shadowOf(stateOf(*copy.block), extent).page(offset), offset).*
               records);
    });
  };
  for (const Extent &piece : copy.from)
    if (!isConstant(copy.block->launch, piece))
      forEach(piece, &Granule::reads);
  if (alsoWrites)
    forEach(copy.to, &Granule::writes);
}

void Checker::land(U32 ticket, const Moment &moment) {
  stamp(ticket, moment, true);
  freeTickets.push_back(ticket);
}

void Checker::endCopyRead(U32 ticket) {
  const Copy &copy = copies[ticket];
  stamp(ticket, stateOf(*copy.block).order.now(copy.warp, Mask(1) << copy.lane), false);
}

void Checker::endCopy(U32 ticket) {
  const Copy &copy = copies[ticket];
  land(ticket, stateOf(*copy.block).order.now(copy.warp, Mask(1) << copy.lane));
}

void Checker::endCopyOnMbarrier(U32 ticket, U32 mbarrier) {
  BlockOrder &order = stateOf(*copies[ticket].block).order;
  Moment completion = order.completionOn(mbarrier);
  order.mbarriers[mbarrier].arriving.add({Knowledge({completion})});
  land(ticket, completion);
}

void Checker::readForProduct(Warp &warp, const Op *op, Extent extent) {
  check({.warp = warp,
         .op = op,
         .lane = 0,
         .extent = extent,
         .reads = true,
         .isBulk = true,
         .ending = stateOf(warp.block).order.endOfProducts(warp.index, warp.products.openGroup())});
}

void Checker::awaitProducts(Warp &warp) {
  stateOf(warp.block).order.awaitProducts(warp.index, warp.products.awaited);
}

void Checker::resetMbarrier(Warp &warp, const Op *op, int lane, U32 mbarrier) {
  check({.warp = warp,
         .op = op,
         .lane = lane,
         .extent = {Space::Shared, mbarrier, kMbarrierBytes},
         .writes = true});
  stateOf(warp.block).order.mbarriers[mbarrier] = {};
}

/// Its uses race only with weak writes, such as its initialisation, so they count as strong reads.
void Checker::useMbarrier(Warp &warp, const Op *op, int lane, U32 mbarrier) {
  check({warp, op, lane, {Space::Shared, mbarrier, kMbarrierBytes}, {.scope = Scope::Block}, true});
}

void Checker::updateMbarrier(Warp &warp, const Op *op, int lane, U32 mbarrier, bool releases) {
  useMbarrier(warp, op, lane, mbarrier);
  BlockOrder &order = stateOf(warp.block).order;
  order.mbarriers[mbarrier].arriving.add(
      order.publish(warp.index, lane, {.scope = Scope::Block, .releases = releases}).inBlock);
}

void Checker::completePhase(const Block &block, U32 mbarrier) {
  BlockOrder::Mbarrier &state = stateOf(block).order.mbarriers[mbarrier];
  state.completed.add(std::exchange(state.arriving, {}));
}

void Checker::testMbarrier(Warp &warp, const Op *op, int lane, U32 mbarrier, bool succeeded) {
  BlockOrder &order = stateOf(warp.block).order;
  // A failed test changes nothing, so there is no more to learn from its repeats.
  FailedTest &failed = stateOf(warp.block).failedTests[warp.index];
  Moment now = order.now(warp.index, Mask(1) << lane);
  if (succeeded || failed.mbarrier != mbarrier || failed.time != now.time)
    failed = {mbarrier, now.time, 0};
  if (lane == 0 || (failed.lanes & now.lanes) == 0)
    useMbarrier(warp, op, lane, mbarrier);
  failed.lanes |= succeeded ? 0 : now.lanes;
  if (succeeded)
    order.observe(warp.index, lane,
                  {.scope = Scope::Block, .acquires = !isRelaxed(warp.launch, op)},
                  {order.mbarriers[mbarrier].completed, {}});
}

void Checker::noteSweep(bool worked) {
  idleSweeps = worked || std::exchange(pollsHost, false) ? 0 : idleSweeps + 1;
  if (idleSweeps == kIdleSweepsOfDeadlock)
    reportDeadlock();
  polls.clear();
}

} // namespace mpk::vgpu
