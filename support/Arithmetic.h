#ifndef MPK_SUPPORT_ARITHMETIC_H
#define MPK_SUPPORT_ARITHMETIC_H

#include <bit>
#include <cstdint>

namespace mpk {

constexpr int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t roundUp(int64_t a, int64_t b) { return divideUp(a, b) * b; }

/// A power of two is its own.
constexpr int64_t powerOfTwoAbove(int64_t value) { return int64_t(std::bit_ceil(uint64_t(value))); }
constexpr int64_t powerOfTwoBelow(int64_t value) {
  return int64_t(std::bit_floor(uint64_t(value)));
}

} // namespace mpk

#endif
