#include "runtime/vgpu/timed/TimedGpu.h"

#include "runtime/vgpu/api/Device.h"
#include "runtime/vgpu/timed/WarpClock.h"

#include <cfenv>

namespace mpk::vgpu {
namespace {

/// An estimate of the time from a block's end to the start of the next in its place.
constexpr Cycle kBlockGap = 400;
/// What is left for L1 when shared memory is largest.
constexpr U64 kLeastL1Bytes = 28 << 10;
/// So much is read between two trimmings of patterned memory.
constexpr U64 kBytesPerTrim = 256 << 20;

/// Gives the warps of a launch their turns, in the order of their clocks.
class TimedGrid {
public:
  TimedGrid(const Launch &launch, Surroundings &around, Instant start)
      : launch(launch), around(around), start(start), end(start),
        warpsPerBlock(roundUp(volume(launch.blockSize), kWarpSize) / kWarpSize),
        seats(std::min(volume(launch.gridSize), launch.residentBlocks)),
        units(std::min<U64>(launch.smCount, seats.size())), clocks(seats.size() * warpsPerBlock) {}

  /// Returns when the last warp ends.
  Instant run() {
    for (size_t seat = 0; seat < seats.size(); ++seat)
      startBlock(seat, start);
    while (std::optional<U32> number = around.agenda.takeNext()) {
      if (launch.stop.load(std::memory_order_relaxed))
        break;
      launch.checkWatchdog(U64(double(clocks[*number]->now.cycle() - start.cycle()) * 1e3 /
                               around.timing.clockMegahertz));
      giveTurn(*clocks[*number]);
      if (around.memory.untrimmedBytes > kBytesPerTrim) {
        around.memory.untrimmedBytes = 0;
        launch.memory.patterns.trim();
      }
    }
    return end;
  }

private:
  struct Seat {
    std::unique_ptr<Block> block;
    std::map<U32, MbarrierClock> mbarriers;
    Instant lastExit;
  };

  U32 numberOf(size_t seat, U32 warp) const { return U32(seat * warpsPerBlock + warp); }

  void startBlock(size_t index, Instant at) {
    Seat &seat = seats[index];
    seat = {};
    if (startedBlocks == volume(launch.gridSize))
      return;
    seat.block = std::make_unique<Block>(launch, startedBlocks++, index, nullptr);
    for (Warp &warp : seat.block->allWarps()) {
      U32 number = numberOf(index, warp.index);
      U32 partition = (index / launch.smCount * warpsPerBlock + warp.index) % SmUnits::kPartitions;
      clocks[number].emplace(warp, number, at, around, units[seat.block->sm], partition,
                             seat.mbarriers);
      around.agenda.enter(number, at.cycle());
    }
  }

  void giveTurn(WarpClock &clock) {
    Warp &warp = clock.warp;
    Block &block = warp.block;
    Seat &seat = seats[block.seat];
    U32 stopped = block.warpsAtBarriers();
    clock.run();

    Instant release = clock.lastBarrier;
    if (warp.liveLanes() == 0) {
      block.retire(warp);
      release = std::max(release, clock.now);
      seat.lastExit = std::max(seat.lastExit, clock.now);
    } else if (warp.stoppedAtBarrier()) {
      stopped |= 1u << warp.index;
    } else {
      around.agenda.enter(clock.number, clock.now.cycle());
    }
    for (int index : SetBits(stopped & ~block.warpsAtBarriers())) {
      WarpClock &released = *clocks[numberOf(block.seat, index)];
      released.now = std::max(released.now, release);
      around.agenda.enter(released.number, released.now.cycle());
    }

    block.checkProgress();
    if (block.isFinished()) {
      end = std::max({end, seat.lastExit, seat.lastExit.until(around.memory.writesDone(block.sm))});
      startBlock(block.seat, seat.lastExit + kBlockGap);
    }
  }

  const Launch &launch;
  Surroundings &around;
  const Instant start;
  Instant end;
  const U32 warpsPerBlock;
  std::vector<Seat> seats;
  std::vector<SmUnits> units;
  std::vector<std::optional<WarpClock>> clocks;
  U64 startedBlocks = 0;
};

/// Shared memory is carved out of the same array.
U64 l1BytesOf(const Launch &launch, const DeviceSpec &spec) {
  U64 blocks = std::min(volume(launch.gridSize), launch.residentBlocks);
  U64 sharedBytes =
      roundUp(blocks, launch.smCount) / launch.smCount *
      (launch.kernel.staticSharedBytes + launch.dynamicSharedBytes + kReservedSharedBytesPerBlock);
  return SmLimits(spec).sharedBytes - sharedBytes + kLeastL1Bytes;
}

} // namespace

TimedGpu::TimedGpu(const DeviceSpec &spec)
    : spec(spec), timing(spec.timing.value_or(Timing())), memory(timing, spec.smCount, counts) {
  takeCounts();
}

void TimedGpu::run(const Launch &launch) {
  std::lock_guard lock(mutex);
  // A thread inherits its rounding and its treatment of subnormals from the application.
  std::fesetenv(FE_DFL_ENV);
  memory.beginLaunch(l1BytesOf(launch, spec));
  double gap = launch.isInGraph ? timing.graphGapNanoseconds : timing.streamGapNanoseconds;
  Surroundings around{timing, memory, counts};
  Instant end =
      TimedGrid(launch, around, Instant(cycle + Cycle(gap * timing.clockMegahertz / 1e3))).run();
  cycle = end.cycle();
  counts.roundTrips += end.trips();
}

double TimedGpu::nanoseconds() const {
  std::lock_guard lock(mutex);
  return double(cycle) * 1e3 / timing.clockMegahertz;
}

Counts TimedGpu::takeCounts() {
  std::lock_guard lock(mutex);
  return std::exchange(counts, {.bytesReadBySm = std::vector<U64>(spec.smCount)});
}

} // namespace mpk::vgpu
