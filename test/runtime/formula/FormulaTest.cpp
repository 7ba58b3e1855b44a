#include "runtime/formula/Evaluation.h"
#include "runtime/formula/Terms.h"
#include "runtime/formula/Text.h"
#include "test/support/TestSupport.h"

#include <cmath>
#include <gmock/gmock.h>
#include <random>

namespace mpk::formula {
namespace {

using testing::HasSubstr;

/// A formula, and the same in plain C++.
struct Twin {
  Expr expr;
  std::function<int64_t(const Shape &)> plain;
};

class IndexGenerator {
public:
  IndexGenerator(Pool &pool, uint64_t seed) : pool(pool), random(seed) {
    for (int64_t &extent : shape)
      extent = pick({1, 2, 3, 4, 6, 8, 12, 30});
  }

  Twin make(int depth) {
    if (depth == 0) {
      size_t axis = random() % shape.size();
      return {pool.axis(int64_t(axis), shape[axis]), [=](const Shape &i) { return i[axis]; }};
    }
    auto [a, f] = make(depth - 1);
    auto [b, g] = make(int(random() % depth));
    int64_t c = pick({1, 2, 2, 3, 4, 4, 6, 8, 12, 24, 48});
    int64_t d = pick({2, 3, 4, 6});
    switch (random() % 11) {
    case 0:
      return {a * c + b, [=](const Shape &i) { return f(i) * c + g(i); }};
    case 1:
      return {a - b * d, [=](const Shape &i) { return f(i) - g(i) * d; }};
    case 2:
      return {a + (c - 7), [=](const Shape &i) { return f(i) + c - 7; }};
    case 3:
      return {a / c, [=](const Shape &i) { return f(i) / c; }};
    case 4:
      return {a % c, [=](const Shape &i) { return f(i) % c; }};
    case 5:
      return {a / c * c + a % c + b, [=](const Shape &i) { return f(i) + g(i); }};
    case 6:
      return {a / c % d * c + a % c, [=](const Shape &i) { return f(i) / c % d * c + f(i) % c; }};
    case 7:
      return {lesser(a, b + d), [=](const Shape &i) { return std::min(f(i), g(i) + d); }};
    case 8:
      return {greater(a - d, 0), [=](const Shape &i) { return std::max<int64_t>(f(i) - d, 0); }};
    case 9:
      return {select(atMost(a, b) | equals(a, c), a, -b),
              [=](const Shape &i) { return f(i) <= g(i) || f(i) == c ? f(i) : -g(i); }};
    default:
      return {cast(ElementType::I64, cast(ElementType::I8, a * c)),
              [=](const Shape &i) { return int8_t(f(i) * c); }};
    }
  }

  Shape somePlace() {
    Shape place;
    for (int64_t extent : shape)
      place.push_back(random() % 3 == 0 ? extent - 1 : int64_t(random() % extent));
    return place;
  }

  Shape shape = Shape(3);

private:
  int64_t pick(const Shape &choices) { return choices[random() % choices.size()]; }

  Pool &pool;
  std::mt19937_64 random;
};

std::string simplified(std::string_view text, const Shape &shape) {
  Pool pool;
  Expr parsed = parseFormula(pool, text, shape, 1, [&](size_t, Exprs indices) {
    return pool.load(0, ElementType::F32, {4, 6}, std::move(indices));
  });
  return toText(parsed, {0});
}

TEST(Indices, KeepTheirValuesAndStayInTheirRanges) {
  for (uint64_t seed = 0; seed < 4000; ++seed) {
    Pool pool;
    IndexGenerator generator(pool, seed);
    auto [expr, plain] = generator.make(1 + int(seed % 5));
    std::string text = toText(expr, {});
    Evaluation direct(expr, pool.axes(generator.shape), {});
    Evaluation reread(parseFormula(pool, text, generator.shape, 0, {}), pool.axes(generator.shape),
                      {});
    for (int sample = 0; sample < 20; ++sample) {
      Shape place = generator.somePlace();
      int64_t expected = plain(place);
      ASSERT_EQ(direct.at(place).integer, expected) << seed << ": " << text;
      ASSERT_EQ(reread.at(place).integer, expected) << seed << ": " << text;
      ASSERT_TRUE((Interval{expected, expected}.isWithin(expr->range))) << seed << ": " << text;
    }
  }
}

TEST(Indices, OfReshapesCancel) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    std::mt19937_64 random(seed);
    auto someShape = [&] {
      Shape shape(1 + random() % 4, 1);
      for (int64_t factor : {2, 2, 2, 3, 3, 5, 7})
        shape[random() % shape.size()] *= factor;
      return shape;
    };
    Pool pool;
    Shape first = someShape(), second = someShape();
    Expr place = flatten(pool, pool.axes(first), first);
    EXPECT_EQ(toText(flatten(pool, unflatten(place, second), second), {}), toText(place, {}))
        << seed;
  }
}

TEST(Loads, AreClampedOnlyWhereTheyCouldLeave) {
  EXPECT_EQ(simplified("x0[i0, i1 / 2]", {4, 12}), "x0[i0, i1 / 2]");
  EXPECT_EQ(simplified("x0[i0 - 1, i1]", {4, 12}), "x0[max(i0 - 1, 0), min(i1, 5)]");
  EXPECT_EQ(simplified("x0[0, i0 * 4611686018427387904]", {4}),
            "x0[0, min(max(i0 * 4611686018427387904, 0), 5)]");
}

TEST(Text, KeepsEveryLiteral) {
  for (const char *literal :
       {"0.1", "-1e-45", "0.1d", "-inf", "nan", "f64(inf)", "f16(65504.0)", "bf16(-3.0)", "true",
        "u64(18446744073709551615)", "-9223372036854775808", "i8(-128)"})
    EXPECT_EQ(simplified(literal, {}), literal);
}

TEST(Text, SharesWhatIsUsedTwice) {
  EXPECT_EQ(simplified("k = index(6); sum(k, x0[i0, k] * x0[i0, k]) / 6", {4}),
            "k0 = index(6); t0 = x0[i0, k0]; sum(k0, t0 * t0) / 6.0");
}

TEST(Text, KeepsIntegersAtTheEndsOfTheirRange) {
  EXPECT_EQ(simplified("-9223372036854775808", {4}), "-9223372036854775808");
  EXPECT_EQ(simplified("18446744073709551615", {4}), "u64(18446744073709551615)");
  EXPECT_EQ(simplified("lt(0.0, 9223372036854775808)", {4}), "true");
}

TEST(Text, IsRefusedWithItsColumn) {
  std::pair<std::string, const char *> cases[] = {
      {"i0 +", "column 5 of the formula: expected a number or a name"},
      {"i1", "'i1' is not an axis"},
      {"x0[i0]", "expected 2 indices, found 1"},
      {"x0[i0, 0] + i0", "add needs operands of one type, found f32 and i64"},
      {"2 = 1; 2", "cannot start with a digit"},
      {"x0 = 1; 2", "'x0' is already defined"},
      {"lt(u8(i0), 300)", "300 does not fit u8"},
      {"u64(i0) * -1", "-1 does not fit u64"},
      {"exp(i0)", "exp does not take i64"},
      {"k = index(3); k", "outside its reduction"},
      {"sum(i0, i0)", "must be defined as index(N)"},
      {"k = index(3); sum(k, k * sum(k, k))", "an index of its own"},
      {"checked(9, 4)", "the index 9 is outside an axis of 4"},
      {std::string(500, '(') + "1", "nested more than"}};
  for (const auto &[text, reason] : cases)
    EXPECT_THAT(test::refusal([&] { simplified(text, {4}); }), HasSubstr(reason));
}

TEST(Scalars, RoundHalvesToNearestEven) {
  auto rounded = [](double value, ElementType type) {
    return convert(Scalar::ofReal(value), ElementType::F64, type).real();
  };
  EXPECT_EQ(rounded(2049, ElementType::F16), 2048);
  EXPECT_EQ(rounded(2051, ElementType::F16), 2052);
  EXPECT_EQ(rounded(65519, ElementType::F16), 65504);
  EXPECT_EQ(rounded(65520, ElementType::F16), INFINITY);
  EXPECT_EQ(rounded(0x1.8p-24, ElementType::F16), 0x1p-23);
  EXPECT_EQ(rounded(259, ElementType::BF16), 260);
  for (ElementType type : {ElementType::F16, ElementType::BF16})
    for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
      uint32_t back = 0;
      Scalar value = loadScalar(type, {reinterpret_cast<const char *>(&bits), sizeof bits}, 0);
      storeScalar(type, reinterpret_cast<char *>(&back), 0, convert(value, ElementType::F64, type));
      ASSERT_TRUE(back == bits || std::isnan(value.real())) << bits;
    }
}

} // namespace
} // namespace mpk::formula
