#include "runtime/vgpu/machine/Launch.h"

#include "runtime/vgpu/check/Checker.h"
#include "runtime/vgpu/machine/Block.h"

#include <algorithm>
#include <cfenv>
#include <deque>
#include <thread>

namespace mpk::vgpu {
namespace {

constexpr U64 kWatchdogSeconds = 5;

/// A thread that keeps finding only polling blocks leaves its core to others, for longer each time.
/// The longest sleep also paces the clock's leaps, which gives a host time to answer a kernel.
void backOff(U64 idleRounds) {
  constexpr U64 kRoundsAwake = 16;
  constexpr U64 kLongestSleep = 1000;
  if (idleRounds >= kRoundsAwake)
    std::this_thread::sleep_for(std::chrono::microseconds(std::min(4 * idleRounds, kLongestSleep)));
}

/// Every thread sweeps all resident blocks and gives a turn to each that no other thread holds.
class Grids {
public:
  explicit Grids(std::span<const Launch> launches)
      : launches(launches), clock(launches.front().clock), started(launches.size()),
        startTime(clock.read()),
        checker(launches.front().checking ? std::make_unique<Checker>(launches) : nullptr) {
    for (size_t gpu = 0; gpu < launches.size(); ++gpu) {
      unfinished += volume(launches[gpu].gridSize);
      started[gpu] = launches[gpu].seatCount();
      for (size_t place = 0; place < launches[gpu].seatCount(); ++place)
        seats.emplace_back(gpu, place);
    }
  }

  void run() {
    size_t threads =
        checker ? 1 : std::clamp<size_t>(std::thread::hardware_concurrency(), 1, seats.size());
    {
      std::vector<std::jthread> helpers;
      for (size_t index = 1; index < threads; ++index)
        helpers.emplace_back([=, this] { work(seats.size() * index / threads); });
      work(0);
    }
    if (failure)
      std::rethrow_exception(failure);
  }

private:
  struct alignas(64) Seat {
    Seat(size_t gpu, size_t place) : gpu(gpu), place(place) {}

    size_t gpu;
    size_t place;
    std::mutex held;
    std::unique_ptr<Block> block;
    bool isUsed = false;
  };

  bool isOver() const {
    return unfinished == 0 || failed ||
           std::ranges::any_of(launches, [](const Launch &launch) { return launch.stop.load(); });
  }

  void work(size_t firstSeat) {
    // A thread inherits its rounding and its treatment of subnormals from the application.
    std::fesetenv(FE_DFL_ENV);
    Clock::Member member(clock);
    try {
      for (U64 idleRounds = 0; !isOver();) {
        if (sweep(firstSeat, member)) {
          idleRounds = 0;
        } else {
          member.idled();
          backOff(++idleRounds);
        }
        for (const Launch &launch : launches)
          if (launch.hasWatchdog)
            launch.checkWatchdog(clock.read() - startTime);
      }
    } catch (...) {
      if (!failed.exchange(true))
        failure = std::current_exception();
    }
  }

  /// Returns whether any block did more than poll.
  bool sweep(size_t firstSeat, Clock::Member &member) {
    member.beginRound();
    bool worked = false;
    if (checker)
      checker->interleaving.beginSweep();
    for (size_t step = 0; step < seats.size() && !isOver(); ++step) {
      if (checker && worked && checker->interleaving.isStarved(step))
        break;
      size_t index = checker ? checker->interleaving.seat(step) : (firstSeat + step) % seats.size();
      std::unique_lock lock(seats[index].held, std::try_to_lock);
      if (!lock)
        continue;
      // A block that faults is dropped, so that no other thread resumes it.
      std::unique_ptr<Block> block = std::move(seats[index].block);
      if (!block)
        block = startBlock(seats[index]);
      if (!block)
        continue;
      if (U64 instructions = block->takeTurn()) {
        // As if each SM issued one instruction a nanosecond.
        member.worked(instructions / block->launch.smCount);
        worked = true;
      }
      if (block->isFinished())
        --unfinished;
      else
        seats[index].block = std::move(block);
    }
    if (checker)
      checker->noteSweep(worked);
    return worked;
  }

  std::unique_ptr<Block> startBlock(Seat &seat) {
    U64 index = std::exchange(seat.isUsed, true) ? started[seat.gpu]++ : seat.place;
    if (index >= volume(launches[seat.gpu].gridSize))
      return nullptr;
    return std::make_unique<Block>(launches[seat.gpu], index, seat.place, checker.get());
  }

  std::span<const Launch> launches;
  Clock &clock;
  std::deque<Seat> seats;
  /// For each launch, its blocks that have had a seat.
  std::vector<std::atomic<U64>> started;
  std::atomic<U64> unfinished = 0;
  const U64 startTime;
  const std::unique_ptr<Checker> checker;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
};

} // namespace

void Launch::checkWatchdog(U64 nanoseconds) const {
  if (hasWatchdog && nanoseconds > kWatchdogSeconds * 1'000'000'000)
    throw Fault(CUDA_ERROR_LAUNCH_TIMEOUT, "the watchdog ended kernel {} after {} s", kernel.name,
                kWatchdogSeconds);
}

void runGrids(std::span<const Launch> launches) { Grids(launches).run(); }

} // namespace mpk::vgpu
