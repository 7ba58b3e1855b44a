#ifndef MPK_COMPILER_DECODER_ATTENTIONPATTERN_H
#define MPK_COMPILER_DECODER_ATTENTIONPATTERN_H

#include "compiler/decoder/Caches.h"

namespace mpk::decoder {

/// The operands are flat formulas over the probe's row and a column of their own width.
struct AttentionMatch {
  Expr query;
  Expr key;
  Expr value;
  int64_t headSize;
  int64_t kvWidth;
  double scale;
};

/// Nothing unless `value` sums over positions by a softmax. Throws BadInput if it does, but not as
/// causal attention with a cache would. A window lowers the probe's limit on positions.
std::optional<AttentionMatch> matchAttention(Probe &probe, Caches &caches, Expr value,
                                             int64_t width);

} // namespace mpk::decoder

#endif
