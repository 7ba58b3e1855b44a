// The three ways in which the model shares something out.

#ifndef MPK_RUNTIME_VGPU_TIMED_RESOURCES_H
#define MPK_RUNTIME_VGPU_TIMED_RESOURCES_H

#include "runtime/vgpu/timed/Instant.h"

#include <algorithm>
#include <bit>
#include <deque>

namespace mpk::vgpu {

constexpr U32 kPartitions = 4;

/// A unit that does one thing a cycle, for warps that run ahead of each other.
class Calendar {
public:
  /// How far apart its users' clocks may be.
  static constexpr Cycle kSpan = 8192;

  /// Takes the first `count` free cycles from `earliest` on, at least one, and gives the last.
  Cycle reserve(Cycle earliest, U32 count) {
    Page &page = pages[earliest / 64 % pages.size()];
    U64 wanted = ~U64(0) >> (64 - count) % 64 << earliest % 64;
    if (page.number == earliest / 64 && earliest % 64 + count <= 64 && !(page.taken & wanted)) {
      page.taken |= wanted;
      return earliest + count - 1;
    }
    return reserveApart(earliest, count);
  }

private:
  struct Page {
    U64 number = 0;
    U64 taken = 0;
  };

  [[gnu::noinline]] Cycle reserveApart(Cycle earliest, U32 count) {
    for (U64 number = earliest / 64, skipped = earliest % 64;; ++number, skipped = 0) {
      Page &page = pages[number % pages.size()];
      if (page.number != number)
        page = {number, 0};
      for (U64 free = ~page.taken >> skipped << skipped; free != 0; free &= ~page.taken) {
        U32 first = std::countr_zero(free);
        U32 run = std::min<U32>(std::countr_one(free >> first), count);
        page.taken |= ~U64(0) >> (64 - run) << first;
        count -= run;
        if (count == 0)
          return 64 * number + first + run - 1;
      }
    }
  }

  std::array<Page, kSpan / 64> pages;
};

/// A path of some bandwidth, first come first served.
class Pipe {
public:
  explicit Pipe(double bytesPerCycle) : cyclesPerByte(1 / bytesPerCycle) {}

  /// When the last of the bytes has passed.
  Cycle pass(Cycle arrival, U32 bytes) {
    freeAt = std::max(freeAt, double(S64(arrival))) + bytes * cyclesPerByte;
    return Cycle(S64(freeAt));
  }

private:
  double cyclesPerByte;
  double freeAt = 0;
};

/// Bytes that have been asked for and have not arrived. They count as arriving in order.
class InFlight {
public:
  void add(Cycle arrival, U64 bytes) {
    requests.emplace_back(arrival, bytes);
    total += bytes;
  }

  U64 bytesAt(Cycle now) {
    for (; !requests.empty() && requests.front().first <= now; requests.pop_front())
      total -= requests.front().second;
    return total;
  }
  /// There must be some.
  Cycle nextArrival() const { return requests.front().first; }

private:
  std::deque<std::pair<Cycle, U64>> requests;
  U64 total = 0;
};

} // namespace mpk::vgpu

#endif
