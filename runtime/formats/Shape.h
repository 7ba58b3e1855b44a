#ifndef MPK_RUNTIME_FORMATS_SHAPE_H
#define MPK_RUNTIME_FORMATS_SHAPE_H

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace mpk {

using Shape = std::vector<int64_t>;

/// `unit` times the number of elements. Empty if an extent is negative or the product overflows.
inline std::optional<int64_t> checkedVolume(std::span<const int64_t> shape, int64_t unit = 1) {
  for (int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(unit, extent, &unit))
      return std::nullopt;
  return unit;
}

/// For a shape that has been checked.
inline int64_t volumeOf(std::span<const int64_t> shape) { return checkedVolume(shape).value(); }

} // namespace mpk

#endif
