#include "runtime/vgpu/instructions/Rounding.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace mpk::vgpu {
namespace {

static_assert(std::numeric_limits<Exact>::digits >= 64, "every 64-bit integer must be exact");

struct Format {
  explicit Format(Type type) {
    int exponentBits = type == kF64 ? 11 : type == kF16 ? 5 : 8;
    padding = type.kind == Type::TensorFloat ? 13 : 0;
    fractionBits = type.bits - 1 - exponentBits - padding;
    bias = (1 << (exponentBits - 1)) - 1;
    sign = U64(1) << (exponentBits + fractionBits);
    infinity = sign - (U64(1) << fractionBits);
  }

  int padding;
  int fractionBits;
  int bias;
  U64 sign;
  U64 infinity;
};

U64 encodeMagnitude(Exact value, const Format &format, Rounding rounding) {
  if (value == 0)
    return 0;
  if (std::isinf(value))
    return format.infinity;
  int exponent = std::max(std::ilogb(value), 1 - format.bias);
  if (exponent > format.bias) {
    bool roundsInward =
        rounding == Rounding::TowardZero || rounding == (value < 0 ? Rounding::Up : Rounding::Down);
    return format.infinity - roundsInward;
  }
  // The significand's leading one, and any carry out of it, add to the exponent.
  Exact significand = roundToIntegral(std::ldexp(value, format.fractionBits - exponent), rounding);
  return (U64(exponent + format.bias - 1) << format.fractionBits) + U64(std::abs(significand));
}

} // namespace

Exact decodeNumber(U64 bits, Type type) {
  int excess = 64 - type.bits;
  if (type.kind == Type::Signed)
    return S64(bits << excess) >> excess;
  if (!type.isFloat())
    return bits << excess >> excess;

  Format format(type);
  bits >>= format.padding;
  U64 magnitude = bits & (format.sign - 1);
  if (magnitude > format.infinity)
    return NAN;
  int field = std::max(int(magnitude >> format.fractionBits), 1);
  Exact significand = magnitude - (U64(field - 1) << format.fractionBits);
  Exact value = magnitude == format.infinity
                    ? INFINITY
                    : std::ldexp(significand, field - format.bias - format.fractionBits);
  return bits & format.sign ? -value : value;
}

Exact roundToIntegral(Exact value, Rounding rounding) {
  switch (rounding) {
  case Rounding::TowardZero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  case Rounding::NearestAway:
    return std::round(value);
  case Rounding::NearestEven:
    break;
  }
  return std::rint(value);
}

U64 encodeFloat(Exact value, Type type, Rounding rounding, bool staysFinite) {
  Format format(type);
  if (std::isnan(value))
    return (format.sign - 1) << format.padding;
  U64 magnitude = std::min(encodeMagnitude(value, format, rounding), format.infinity - staysFinite);
  return (magnitude | (std::signbit(value) ? format.sign : 0)) << format.padding;
}

} // namespace mpk::vgpu
