#ifndef MPK_RUNTIME_PROGRAM_ROTARYTABLE_H
#define MPK_RUNTIME_PROGRAM_ROTARYTABLE_H

#include <cstdint>
#include <vector>

namespace mpk {

/// The angles by which attention rotates the heads at each position.
///
/// A table has one variant, or two between which the length of a sequence chooses. All positions of
/// a sequence use the same variant. So when a sequence outgrows the short one, its cached keys are
/// stale and must be computed again.
struct RotaryTable {
  /// The radians a position by which each pair rotates, for each variant in turn.
  std::vector<float> frequencies = {};
  /// Multiplies the pairs that rotate.
  float amplitude = 1;
  /// The longest sequence that takes the short variant, or 0 if there is only one. The short
  /// variant's rows come first.
  int64_t shortPositions = 0;

  int64_t pairs() const { return std::ssize(frequencies) / (shortPositions != 0 ? 2 : 1); }
  /// For sequences of up to so many positions.
  int64_t rowsFor(int64_t positions) const { return shortPositions + positions; }
  /// Those rows, `pitch` floats apart. Each has the cosines of its angles, then their sines. The
  /// dimensions that do not rotate follow in the same way.
  std::vector<float> entries(int64_t positions, int64_t headSize, int64_t pitch) const;
};

} // namespace mpk

#endif
