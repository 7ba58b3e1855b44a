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

/// Finds rotary by the form of its angles where the graph computes them, and else by its values at
/// every position.
class RotaryMatcher {
public:
  /// It prefers the speeds that are `known`, and adds those that it finds.
  RotaryMatcher(Probe &probe, std::vector<Speeds> &known, bool mayShortenContext)
      : probe(probe), known(known), mayShortenContext(mayShortenContext),
        tableRows(probe.lengths.limit) {}

  /// For a flat formula over the probe's row and a column.
  std::optional<RotaryMatch> match(Expr value, int64_t width, int64_t headSize);
  /// Whether it turned down a rotary, and the context has become shorter than it was at first.
  bool mayHaveJudgedTooMuch() const;

private:
  /// Functions of the row and a pair: the factors on a pair's first and second element, in its
  /// first and second result.
  using Rotation = std::array<Expr, 4>;

  std::optional<std::pair<Speeds, double>> speedsOf(Rotation rotation, Expr pair, int64_t pairs);
  /// For a rotation over the probe's position, and so many positions.
  std::optional<std::pair<Speeds, double>> speedsWithin(int64_t positions, const Rotation &rotation,
                                                        Expr pair, int64_t pairs);

  Probe &probe;
  std::vector<Speeds> &known;
  bool mayShortenContext;
  /// Speeds are fitted to so many, even if a window ends the context sooner.
  int64_t tableRows;
  std::vector<std::pair<Rotation, std::optional<std::pair<Speeds, double>>>> seen;
};

} // namespace mpk::decoder

#endif
