#ifndef MPK_RUNTIME_QUANT_ROUNDING_H
#define MPK_RUNTIME_QUANT_ROUNDING_H

#include "runtime/quant/StoredMatrix.h"

namespace mpk::quant {

/// Rounds each value to the nearest code, with scales that just reach the extremes of each `group`.
/// Only int4 has zero points of its own. Returns false if a value is not finite.
bool roundRow(std::span<const float> values, Code code, int64_t group, Row &row);

} // namespace mpk::quant

#endif
