#ifndef MPK_COMPILER_DECODER_ROTARYPATTERN_H
#define MPK_COMPILER_DECODER_ROTARYPATTERN_H

#include "compiler/decoder/Probe.h"

namespace mpk::decoder {

/// Radians a position, for each pair of a head.
using Speeds = std::vector<float>;

struct RotaryMatch {
  Expr input;
  Speeds speeds;
  /// It also stretches each pair by this.
  double scale;
};

/// Finds rotary by its values, whether the graph computes its angles or reads them from tables.
class RotaryMatcher {
public:
  /// With `given`, it knows no other speeds.
  RotaryMatcher(Probe &probe, const std::vector<Speeds> *given)
      : known(given ? *given : std::vector<Speeds>()), probe(probe), learns(!given) {}

  /// For a flat formula over the probe's row and a column.
  std::optional<RotaryMatch> match(Expr value, int64_t width, int64_t headSize);

  std::vector<Speeds> known;

private:
  /// Functions of the row and a pair: the factors on a pair's first and second element, in its
  /// first and second result.
  using Turn = std::array<Expr, 4>;

  std::optional<std::pair<Speeds, double>> speedsOf(const Turn &turn, Expr pair, int64_t pairs);

  Probe &probe;
  bool learns;
  std::vector<std::pair<Turn, std::optional<std::pair<Speeds, double>>>> seen;
};

} // namespace mpk::decoder

#endif
