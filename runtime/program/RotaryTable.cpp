#include "runtime/program/RotaryTable.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace mpk {

std::vector<float> RotaryTable::entries(int64_t positions, int64_t headSize, int64_t pitch) const {
  std::vector<float> table(rowsFor(positions) * pitch);
  float *row = table.data();
  auto addVariant = [&](std::span<const float> speeds, int64_t rows) {
    for (int64_t position = 0; position < rows; ++position, row += pitch) {
      for (int64_t pair = 0; pair < pairs(); ++pair) {
        // Rounded to float32, as in training.
        double angle = static_cast<float>(position) * speeds[pair];
        row[pair] = static_cast<float>(std::cos(angle)) * amplitude;
        row[pairs() + pair] = static_cast<float>(std::sin(angle)) * amplitude;
      }
      std::fill_n(row + 2 * pairs(), headSize / 2 - pairs(), 1.0F);
    }
  };
  addVariant(std::span(frequencies).first(pairs()), shortPositions);
  addVariant(std::span(frequencies).last(pairs()), positions);
  return table;
}

} // namespace mpk
