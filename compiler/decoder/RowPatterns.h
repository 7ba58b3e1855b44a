// Formulas of one row that have a tuned op. Each takes a flat formula over the probe's row and a
// column, and gives its operands in the same form.

#ifndef MPK_COMPILER_DECODER_ROWPATTERNS_H
#define MPK_COMPILER_DECODER_ROWPATTERNS_H

#include "compiler/decoder/Probe.h"

namespace mpk::decoder {

struct EmbeddingMatch {
  /// Over the axes of a table.
  Expr table;
  int64_t rows;
};

struct LinearMatch {
  Expr input;
  int64_t depth;
  /// Over the axes of a matrix, and of a vector. There may be no bias.
  Expr weight;
  Expr bias;
};

struct NormMatch {
  Expr input;
  int64_t group;
  /// Over the axis of a vector.
  Expr weight;
  float epsilon;
};

std::optional<EmbeddingMatch> matchEmbedding(Probe &probe, Expr value, int64_t width);
std::optional<LinearMatch> matchLinear(Probe &probe, Expr value, int64_t width);
std::optional<NormMatch> matchRmsNorm(Probe &probe, Expr value, int64_t width);

/// The first row of a matrix, if `weight` is so many of its whole rows from there.
std::optional<int64_t> matchRows(Probe &probe, Expr weight, uint32_t matrix, int64_t rows,
                                 int64_t depth);

/// The one value of which `value` is a function, with nothing but numbers besides. Else null.
Expr soleArgumentOf(Probe &probe, Expr value);

/// Takes constant factors off `value`, and gives their product.
double takeScale(Expr &value);

} // namespace mpk::decoder

#endif
