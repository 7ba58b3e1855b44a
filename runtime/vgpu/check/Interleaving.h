#ifndef MPK_RUNTIME_VGPU_CHECK_INTERLEAVING_H
#define MPK_RUNTIME_VGPU_CHECK_INTERLEAVING_H

#include "runtime/vgpu/Integers.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <vector>

namespace mpk::vgpu {

/// The order in which a checked launch runs its blocks and warps. It depends on the seed alone, so
/// a report can be replayed. An odd seed starves one SM, and of several GPUs the whole of that
/// SM's: they run only while all others wait.
class Interleaving {
public:
  /// Seats are numbered through all GPUs.
  Interleaving(U64 seed, const std::vector<size_t> &seatsByGpu)
      : random(seed), seats(std::reduce(seatsByGpu.begin(), seatsByGpu.end())),
        starves(seed % 2 != 0), firstStarved(seats.size() - starves) {
    std::iota(seats.begin(), seats.end(), 0);
    if (!starves || seatsByGpu.size() == 1) {
      shuffle(seats.size());
      return;
    }
    size_t gpu = seed / 2 % seatsByGpu.size();
    size_t end = std::reduce(seatsByGpu.begin(), seatsByGpu.begin() + ptrdiff_t(gpu) + 1);
    std::ranges::rotate(seats, seats.begin() + ptrdiff_t(end));
    firstStarved = seats.size() - seatsByGpu[gpu];
    std::swap(seats.back(), seats[firstStarved + random() % seatsByGpu[gpu]]);
  }

  void beginSweep() { shuffle(firstStarved); }
  size_t seat(size_t step) const { return seats[step]; }
  /// Whether the sweep ends before this step if any earlier one did work.
  bool isStarved(size_t step) const {
    return starves && (step == firstStarved || step + 1 == seats.size());
  }

  /// A power of two between two others.
  U64 length(U64 least, U64 most) { return least << random() % std::bit_width(most / least); }
  /// The warps of `ready` that run before the others get a turn.
  U32 someOf(U32 ready) {
    U32 some = ready & U32(random());
    return some ? some : ready;
  }

private:
  /// Spelled out, because std::shuffle differs between libraries.
  void shuffle(size_t count) {
    for (size_t index = count; index > 1; --index)
      std::swap(seats[index - 1], seats[random() % index]);
  }

  std::mt19937_64 random;
  std::vector<size_t> seats;
  bool starves;
  size_t firstStarved;
};

} // namespace mpk::vgpu

#endif
