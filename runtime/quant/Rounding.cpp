#include "runtime/quant/Rounding.h"

#include "runtime/support/Arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace mpk::quant {
namespace {

/// To even, in a form that compilers vectorise.
int nearest(float value) {
  constexpr float kWithoutFraction = 0x1.8p23F;
  return std::bit_cast<int>(value + kWithoutFraction) - std::bit_cast<int>(kWithoutFraction);
}

uint8_t encodeE4M3(float value) {
  constexpr int kGreatest = 0x7e;
  float size = std::abs(value);
  int bits = std::bit_cast<int>(size) - ((127 - 7) << 23);
  int code = size < 0x1p-6F ? nearest(size * 0x1p9F) : (bits + 0x7ffff + (bits >> 20 & 1)) >> 20;
  return std::min(code, kGreatest) | (value < 0 ? 0x80 : 0);
}

/// The least and the greatest, with 0 between them. Compared as integers, a NaN beats any number.
std::pair<float, float> extremesOf(std::span<const float> values) {
  int positive = 0;
  int negative = 0;
  for (float value : values) {
    positive = std::max(positive, std::bit_cast<int>(value));
    negative = std::max(negative, std::bit_cast<int>(-value));
  }
  return {-std::bit_cast<float>(negative), std::bit_cast<float>(positive)};
}

} // namespace

bool roundRow(std::span<const float> values, Code code, int64_t group, Row &row) {
  int64_t groups = divideUp(std::ssize(values), group);
  row.codes.resize(values.size());
  row.scales.resize(groups);
  row.zeros.resize(groups);
  for (int64_t index = 0; index < groups; ++index) {
    std::span own = values.subspan(index * group);
    own = own.first(std::min(group, std::ssize(own)));
    auto [least, most] = extremesOf(own);
    if (!std::isfinite(least) || !std::isfinite(most))
      return false;
    int top = (1 << bitsOf(code)) - 1;
    float scale = code == Code::Int4
                      ? most / 15 - least / 15
                      : std::max(most, -least) / (code == Code::Int8 ? 127.0F : 448.0F);
    if (!std::isnormal(scale))
      scale = 1;
    int zero = code == Code::Int4 ? nearest(-least / scale) : code == Code::Int8 ? 128 : 0;
    row.scales[index] = scale;
    row.zeros[index] = zero;
    uint8_t *codes = &row.codes[index * group];
    if (code == Code::Fp8)
      std::ranges::transform(own, codes, [&](float value) { return encodeE4M3(value / scale); });
    else
      std::ranges::transform(own, codes, [&](float value) {
        return std::clamp(nearest(value / scale) + zero, 0, top);
      });
  }
  return true;
}

} // namespace mpk::quant
