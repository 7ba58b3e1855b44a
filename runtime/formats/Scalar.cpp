#include "runtime/formats/Scalar.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fmt/format.h>

namespace mpk {
namespace {

using enum ElementType;

constexpr int kF16Digits = 11;
constexpr int kF16LeastExponent = -24;

double roundToDigits(double value, int digits, int leastExponent, double largest) {
  if (!std::isfinite(value) || value == 0)
    return value;
  int unit = std::max(std::ilogb(value) + 1 - digits, leastExponent);
  double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  return std::abs(rounded) > largest ? std::copysign(HUGE_VAL, value) : rounded;
}

double roundTo(ElementType type, double value) {
  if (type == F16)
    return roundToDigits(value, kF16Digits, kF16LeastExponent, 65504);
  if (type == BF16)
    return roundToDigits(value, 8, -133, 0x1.fep127);
  return type == F32 ? static_cast<float>(value) : value;
}

int64_t wrapTo(ElementType type, int64_t value) {
  int64_t spare = 64 - 8 * bytesOf(type);
  uint64_t raised = static_cast<uint64_t>(value) << spare;
  return isUnsigned(type) ? static_cast<int64_t>(raised >> spare)
                          : static_cast<int64_t>(raised) >> spare;
}

int64_t cutToInteger(double value, ElementType type) {
  if (std::isnan(value))
    return 0;
  if (type == U64)
    return value >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
  return value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(value, -0x1p63));
}

double decodeF16(uint64_t bits) {
  auto exponent = static_cast<int>(bits >> 10 & 31);
  auto fraction = static_cast<double>(bits & 1023);
  double size = exponent == 31  ? (fraction == 0 ? HUGE_VAL : NAN)
                : exponent == 0 ? fraction * 0x1p-24
                                : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 ? -size : size;
}

uint64_t encodeF16(double value) {
  uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  double size = std::abs(value);
  if (!std::isfinite(value))
    return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  int unit = size == 0 ? kF16LeastExponent
                       : std::max(std::ilogb(size) + 1 - kF16Digits, kF16LeastExponent);
  return sign | ((uint64_t(unit - kF16LeastExponent) << 10) +
                 static_cast<uint64_t>(std::ldexp(size, -unit)));
}

} // namespace

Scalar convert(Scalar value, ElementType from, ElementType to) {
  if (to == Bool)
    return {isReal(from) ? value.real() != 0 : value.integer != 0};
  if (!isReal(to))
    return {wrapTo(to, isReal(from) ? cutToInteger(value.real(), to) : value.integer)};
  return Scalar::ofReal(roundTo(to, isReal(from)  ? value.real()
                                    : from == U64 ? double(static_cast<uint64_t>(value.integer))
                                                  : double(value.integer)));
}

Scalar loadScalar(ElementType type, std::string_view bytes, int64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * bytesOf(type)], bytesOf(type));
  if (type == F16)
    return Scalar::ofReal(decodeF16(bits));
  if (type == BF16 || type == F32)
    return Scalar::ofReal(std::bit_cast<float>(static_cast<uint32_t>(bits << (type == BF16) * 16)));
  Scalar raw{static_cast<int64_t>(bits)};
  return type == F64 ? raw : convert(raw, U64, type);
}

void storeScalar(ElementType type, char *bytes, int64_t index, Scalar value) {
  auto bits = static_cast<uint64_t>(value.integer);
  if (type == F16)
    bits = encodeF16(value.real());
  else if (type == BF16 || type == F32)
    bits = std::bit_cast<uint32_t>(static_cast<float>(value.real())) >> (type == BF16) * 16;
  std::memcpy(bytes + index * bytesOf(type), &bits, bytesOf(type));
}

std::string toString(Scalar value, ElementType type) {
  if (type == Bool)
    return value.integer ? "true" : "false";
  if (!isReal(type))
    return type == U64 ? fmt::to_string(static_cast<uint64_t>(value.integer))
                       : fmt::to_string(value.integer);
  if (std::isnan(value.real()))
    return "nan";
  // A reader rounds twice, to double and then to float, which a few short forms do not survive.
  std::string text = fmt::to_string(static_cast<float>(value.real()));
  double read = 0;
  std::from_chars(text.data(), text.data() + text.size(), read);
  return type != F64 && static_cast<float>(read) == value.real() ? text
                                                                 : fmt::to_string(value.real());
}

} // namespace mpk
