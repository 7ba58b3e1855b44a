#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_ROUNDING_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_ROUNDING_H

#include "runtime/vgpu/ptx/Type.h"

// Exact and slow conversions between any of PTX's number formats.

namespace mpk::vgpu {

/// Holds every value of every type.
using Exact = long double;

enum class Rounding : U8 { NearestEven, TowardZero, Down, Up, NearestAway };

/// The number in the low bits of `bits`.
Exact decodeNumber(U64 bits, Type type);

Exact roundToIntegral(Exact value, Rounding rounding);

/// Gives the canonical NaN for any. With `staysFinite`, infinity becomes the largest number.
U64 encodeFloat(Exact value, Type type, Rounding rounding, bool staysFinite = false);

} // namespace mpk::vgpu

#endif
