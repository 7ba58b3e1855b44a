#ifndef MPK_COMPILER_DECODER_LOGITS_H
#define MPK_COMPILER_DECODER_LOGITS_H

#include "compiler/decoder/Probe.h"

namespace mpk::decoder {

struct Logits {
  size_t output;
  /// Flat, over the probe's row and a column.
  Expr value;
  int64_t vocabulary;
};

/// The output that a head gives, with a score for each token of the embedding. Throws BadInput if
/// there is none, or if several could be meant.
Logits findLogits(Probe &probe);

} // namespace mpk::decoder

#endif
