// Codes of 4 or 8 bits with float32 scales, which ScaledRow.cuh reads. They round each value to
// the nearest code, with scales that just reach the extremes of each group.

#ifndef MPK_RUNTIME_QUANT_SCALEDCODECS_H
#define MPK_RUNTIME_QUANT_SCALEDCODECS_H

#include "runtime/quant/Codec.h"

namespace mpk::quant {

const Codec &int4Codec();
const Codec &int8Codec();
const Codec &fp8Codec();

} // namespace mpk::quant

#endif
