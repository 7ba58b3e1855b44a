#include "runtime/quant/Codec.h"

#include <cmath>
#include <gmock/gmock.h>
#include <random>

namespace mpk::quant {
namespace {

double valueOfE4M3(int code) {
  int exponent = code >> 3 & 15;
  double size =
      exponent == 0 ? std::ldexp(code & 7, -9) : std::ldexp(8 + (code & 7), exponent - 10);
  return code >= 128 ? -size : size;
}

TEST(Rounding, GivesTheNearestCodeAndReachesTheExtremes) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::vector<float> values(300);
  for (float &value : values)
    value = std::normal_distribution<float>(0.01F, 0.02F)(random) / float(1 << random() % 16);
  for (Code code : {Code::Int4, Code::Int8, Code::Fp8}) {
    SCOPED_TRACE(toString(code));
    constexpr size_t kGroup = 128;
    Row row;
    ASSERT_TRUE(codecOf(code).round(values, kGroup, row));
    ASSERT_EQ(row.scales.size(), 3);
    std::vector<double> levels;
    for (size_t i = 0; i < values.size(); ++i) {
      double scale = row.scales[i / kGroup];
      auto level = [&](int bits) {
        return code == Code::Fp8 ? valueOfE4M3(bits) : bits - row.zeros[i / kGroup];
      };
      double error = std::abs(level(row.codes[i]) - values[i] / scale);
      for (int other = 0; other < 1 << bitsOf(code); ++other)
        ASSERT_LE(error, std::abs(level(other) - values[i] / scale) + 1e-4) << i;
      EXPECT_LE(error, code == Code::Fp8 ? 16 : 0.501);
      levels.push_back(code == Code::Int4 ? row.codes[i] : std::abs(level(row.codes[i])));
    }
    EXPECT_EQ(std::ranges::max(levels), code == Code::Int4 ? 15 : code == Code::Int8 ? 127 : 448);
  }
}

TEST(Rounding, KeepsZerosAndRefusesWhatIsNotFinite) {
  Row row;
  for (Code code : {Code::Int4, Code::Int8, Code::Fp8}) {
    ASSERT_TRUE(codecOf(code).round(std::vector<float>(5), 128, row));
    EXPECT_THAT(row.codes, testing::Each(row.zeros[0]));
    EXPECT_TRUE(std::isfinite(row.scales[0]));
    for (float bad : {NAN, -NAN, INFINITY, -INFINITY})
      EXPECT_FALSE(codecOf(code).round(std::vector{1.0F, bad}, 128, row));
  }
}

} // namespace
} // namespace mpk::quant
