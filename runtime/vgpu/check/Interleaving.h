#ifndef MPK_RUNTIME_VGPU_CHECK_INTERLEAVING_H
#define MPK_RUNTIME_VGPU_CHECK_INTERLEAVING_H

#include "runtime/vgpu/Integers.h"

#include <bit>
#include <numeric>
#include <random>
#include <vector>

namespace mpk::vgpu {

/// The order in which a checked launch runs its blocks and warps. It depends on the seed alone, so
/// a report can be replayed. An odd seed starves one SM: it runs only while all others wait.
class Interleaving {
public:
  Interleaving(U64 seed, size_t seatCount)
      : random(seed), seats(seatCount), starves(seed % 2 != 0) {
    std::iota(seats.begin(), seats.end(), 0);
    shuffle(seats.size());
  }

  void beginSweep() { shuffle(seats.size() - starves); }
  size_t seat(size_t step) const { return seats[step]; }
  bool isStarved(size_t step) const { return starves && step + 1 == seats.size(); }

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
};

} // namespace mpk::vgpu

#endif
