#ifndef MPK_COMPILER_DECODER_CAUSALMASK_H
#define MPK_COMPILER_DECODER_CAUSALMASK_H

#include "compiler/decoder/Probe.h"

namespace mpk::decoder {

/// What goes into a softmax.
struct Scores {
  /// Flat, over the probe's row, `column` and `position`.
  Expr value;
  /// Its only data: the product of a query and a key.
  Expr dot;
  Expr column;
  Expr position;
  int64_t headSize;
};

struct MaskVerdict {
  /// The factor on the products.
  double scale = 0;
  /// Empty if the scores are only scaled, and masked causally.
  std::string fault = {};
};

/// A window lowers the probe's limit on positions.
MaskVerdict judgeMask(Probe &probe, const Scores &scores);

} // namespace mpk::decoder

#endif
