#include "runtime/quant/ScaledCodecs.h"

#include "support/Arithmetic.h"
#include "support/Error.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

namespace mpk::quant {
namespace {

using Scheme = StoredFormat::Scheme;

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

struct Int4 {
  static constexpr Code kCode = Code::Int4;
  static constexpr std::string_view kName = "int4";
  static constexpr std::string_view kDeviceType = "Int4";
  static constexpr int kBits = 4;
  static constexpr Scheme kSchemes[] = {Scheme::Gptq, Scheme::GptqV2, Scheme::Awq,
                                        Scheme::MatMulNBits};
  static constexpr Packing kRounded = {kCode, 128, true};
  static constexpr bool kIsInteger = true;
  /// The bits that are flipped in each packed word.
  static constexpr uint32_t kFlipped = 0;
  /// No code is further from its zero point.
  static constexpr float kReach = 16;

  static float scaleFor(float least, float most) { return most / 15 - least / 15; }
  static int zeroFor(float least, float scale) { return nearest(-least / scale); }
  static uint8_t encode(float level, int zero) { return std::clamp(nearest(level) + zero, 0, 15); }
};

struct Int8 {
  static constexpr Code kCode = Code::Int8;
  static constexpr std::string_view kName = "int8";
  static constexpr std::string_view kDeviceType = "Int8";
  static constexpr int kBits = 8;
  static constexpr Scheme kSchemes[] = {Scheme::Gptq, Scheme::GptqV2, Scheme::MatMulNBits};
  static constexpr Packing kRounded = {kCode, 0, false};
  static constexpr bool kIsInteger = true;
  static constexpr uint32_t kFlipped = 0x80808080;
  static constexpr float kReach = 256;

  static float scaleFor(float least, float most) { return std::max(most, -least) / 127; }
  static int zeroFor(float /*least*/, float /*scale*/) { return 128; }
  static uint8_t encode(float level, int zero) { return std::clamp(nearest(level) + zero, 0, 255); }
};

struct Fp8 {
  static constexpr Code kCode = Code::Fp8;
  static constexpr std::string_view kName = "fp8";
  static constexpr std::string_view kDeviceType = "Fp8";
  static constexpr int kBits = 8;
  static constexpr Scheme kSchemes[] = {Scheme::Fp8};
  static constexpr Packing kRounded = {kCode, 0, false};
  static constexpr bool kIsInteger = false;
  static constexpr uint32_t kFlipped = 0;
  static constexpr float kReach = 448;

  static float scaleFor(float least, float most) { return std::max(most, -least) / kReach; }
  static int zeroFor(float /*least*/, float /*scale*/) { return 0; }
  static uint8_t encode(float level, int /*zero*/) { return encodeE4M3(level); }
};

template <typename Codes>
class ScaledCodec : public Codec {
public:
  std::string_view name() const override { return Codes::kName; }
  int64_t bits() const override { return kBits; }

  bool isStoredBy(Scheme scheme) const override {
    return std::ranges::count(Codes::kSchemes, scheme) != 0;
  }
  uint8_t usualZero() const override { return Codes::kIsInteger ? 1 << (kBits - 1) : 0; }

  /// E4M3 has no infinities, and one NaN of each sign.
  bool holdsNan(std::span<const uint8_t> codes) const override {
    if constexpr (Codes::kIsInteger)
      return false;
    uint8_t largest = 0;
    for (uint8_t code : codes)
      largest = std::max<uint8_t>(largest, code & 0x7f);
    return largest == 0x7f;
  }

  Packing packingOfStored(const StoredFormat &format) const override {
    int64_t scaleDepth = format.group < format.depth ? std::gcd(format.group, kStepDepth)
                         : format.hasZeros           ? kStepDepth
                                                     : 0;
    return {Codes::kCode, scaleDepth, format.hasZeros};
  }
  Packing packingOfRounded() const override { return Codes::kRounded; }

  void check(const Packing &packing) const override {
    int64_t depth = packing.scaleDepth;
    if (depth < 0 || depth % kGroupUnit != 0 || (depth != 0 && kStepDepth % depth != 0))
      throw BadInput("a scale is for {} columns; expected 0, or a multiple of {} that divides {}",
                     depth, kGroupUnit, kStepDepth);
    if (packing.hasZeros && (depth == 0 || !Codes::kIsInteger))
      throw BadInput("only integers in groups can have zero points");
  }

  bool round(std::span<const float> values, int64_t group, Row &row) const override {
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
      float scale = Codes::scaleFor(least, most);
      if (!std::isnormal(scale))
        scale = 1;
      int zero = Codes::zeroFor(least, scale);
      row.scales[index] = scale;
      row.zeros[index] = zero;
      std::ranges::transform(own, &row.codes[index * group],
                             [&](float value) { return Codes::encode(value / scale, zero); });
    }
    return true;
  }

  void pack(const Packing &packing, const Row &row, int64_t group,
            char *destination) const override {
    device::RowLayout places = layout(packing);
    int64_t depth = std::ssize(row.codes);
    std::fill_n(destination, packing.rowBytes(depth), 0);
    auto putScale = [&](int64_t column, int64_t offset) {
      int64_t index = std::min(column, depth - 1) / group;
      auto word = std::bit_cast<uint32_t>(row.scales[index]);
      // A scale of 16 bits has room for its zero point. One of 32 is rounded to make it.
      if (uint32_t room = 1U << kBits; packing.hasZeros)
        word = (word + room / 2) / room * room | row.zeros[index];
      std::memcpy(destination + offset, &word, sizeof word);
    };
    for (int64_t step = 0; step * kStepDepth < depth; ++step) {
      int64_t first = step * kStepDepth;
      uint8_t codes[kStepDepth] = {};
      std::copy_n(&row.codes[first], std::min(kStepDepth, depth - first), codes);
      packStep(codes, destination + places.dataOf(step));
      for (int64_t scale = 0; scale < places.scaleBytes / 4; ++scale)
        putScale(first + scale * packing.scaleDepth, places.scalesOf(step) + 4 * scale);
    }
    if (packing.scaleDepth == 0)
      putScale(0, places.streamBytes(depth));
  }

  /// It does for a scale of either sign, and for codes.
  uint32_t randomWord(uint32_t bits, float bound) const override {
    constexpr uint32_t kExponent = 0x7f800000;
    return (bits & ~kExponent) | (std::bit_cast<uint32_t>(bound / Codes::kReach) & kExponent);
  }

  device::RowLayout layout(const Packing &packing) const override {
    return device::scaledRowLayout(kBits, packing.scaleDepth);
  }

  std::string rowType(const Packing &packing, int64_t depth) const override {
    return fmt::format("ScaledRow<{}, {}, {}, {}>", Codes::kDeviceType, packing.scaleDepth,
                       packing.hasZeros, depth);
  }

private:
  static constexpr int kBits = Codes::kBits;
  static constexpr int64_t kStepDepth = device::scaledRowLayout(kBits, 0).stepDepth;

  /// Even columns go to the lower half of a word and odd ones to the upper.
  static uint32_t interleave(const uint8_t *codes) {
    uint32_t word = 0;
    for (int i = 0; i < 32 / kBits; ++i)
      word |= uint32_t(codes[i]) << (i / 2 * kBits + i % 2 * 16);
    return word;
  }

  /// Each of four lanes gets eight of every kGroupUnit columns.
  static void packStep(const uint8_t *codes, char *destination) {
    constexpr int kWordsOfEight = kBits / 4;
    uint32_t words[4][4];
    for (int64_t lane = 0; lane < 4; ++lane)
      for (int64_t word = 0; word < 4; ++word)
        words[lane][word] = Codes::kFlipped ^ interleave(codes + word / kWordsOfEight * kGroupUnit +
                                                         lane * 8 + word % kWordsOfEight * 4);
    std::memcpy(destination, words, sizeof words);
  }
};

template <typename Codes>
const Codec &scaledCodec() {
  static const ScaledCodec<Codes> codec;
  return codec;
}

} // namespace

const Codec &int4Codec() { return scaledCodec<Int4>(); }
const Codec &int8Codec() { return scaledCodec<Int8>(); }
const Codec &fp8Codec() { return scaledCodec<Fp8>(); }

} // namespace mpk::quant
