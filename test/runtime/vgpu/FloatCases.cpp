#include "test/runtime/vgpu/Cases.h"

#include <cmath>

namespace mpk::test {
namespace {

template <typename T>
T lesser(T a, T b) {
  return a == 0 && b == 0 ? (std::signbit(a) ? a : b)
         : std::isnan(a)  ? b
         : std::isnan(b)  ? a
                          : std::min(a, b);
}

template <typename T>
T greater(T a, T b) {
  return a == 0 && b == 0 ? (std::signbit(a) ? b : a)
         : std::isnan(a)  ? b
         : std::isnan(b)  ? a
                          : std::max(a, b);
}

float flushed(float x) { return std::abs(x) < 0x1p-126f ? std::copysign(0.0f, x) : x; }

std::string operation(const std::string &opcode, int sources, int bits) {
  std::string ptx = fmt::format("{} x{}", opcode, bits);
  for (int index = 0; index < sources; ++index)
    ptx += fmt::format(", {}{}", "abc"[index], bits);
  return ptx;
}

void addComparisons(Cases &cases, const std::string &type, int bits, Domain domain,
                    const std::function<double(U64)> &value) {
  // Whether each holds when a is less, equal, greater and unordered.
  for (auto [name, table] : {std::pair("eq", "0100"),
                             {"ne", "1010"},
                             {"lt", "1000"},
                             {"le", "1100"},
                             {"gt", "0010"},
                             {"ge", "0110"},
                             {"equ", "0101"},
                             {"neu", "1011"},
                             {"ltu", "1001"},
                             {"leu", "1101"},
                             {"gtu", "0011"},
                             {"geu", "0111"},
                             {"num", "1110"},
                             {"nan", "0001"}})
    cases.add(
        fmt::format("setp.{0}.{1} xp, a{2}, b{2}", name, type, bits),
        [=](const Thread &t) {
          double a = value(t.a);
          double b = value(t.b);
          return table[a < b ? 0 : a == b ? 1 : a > b ? 2 : 3] == '1';
        },
        domain);
  cases.add(
      fmt::format("set.gtu.u32.{0} x32, a{1}, b{1}", type, bits),
      [=](const Thread &t) { return value(t.a) <= value(t.b) ? 0 : -1; }, domain);
}

template <typename T>
void addArithmetic(Cases &cases, Domain domain, T (*value)(U64)) {
  int bits = 8 * sizeof(T);
  std::string type = fmt::format(".f{}", bits);
  auto add = [&](const char *name, int sources, T (*expected)(T, T, T), U64 tolerance = 0) {
    cases.add(
        operation(name + type, sources, bits),
        [=](const Thread &t) { return bitsOf(expected(value(t.a), value(t.b), value(t.c))); },
        domain, tolerance);
  };
  add("add", 2, [](T a, T b, T) { return a + b; });
  add("sub.rn", 2, [](T a, T b, T) { return a - b; });
  add("mul.rn", 2, [](T a, T b, T) { return a * b; });
  add("fma.rn", 3, [](T a, T b, T c) { return std::fma(a, b, c); });
  add("mad.rn", 3, [](T a, T b, T c) { return std::fma(a, b, c); });
  add("div.rn", 2, [](T a, T b, T) { return a / b; });
  add("rcp.rn", 1, [](T a, T, T) { return 1 / a; });
  add("sqrt.rn", 1, [](T a, T, T) { return std::sqrt(a); });
  add("rsqrt.approx", 1, [](T a, T, T) { return T(1 / sqrtl(a)); }, 1);
  add("min", 2, [](T a, T b, T) { return lesser(a, b); });
  add("max", 2, [](T a, T b, T) { return greater(a, b); });

  U64 sign = U64(1) << (bits - 1);
  cases.add(operation("neg" + type, 1, bits), [=](const Thread &t) { return t.a ^ sign; }, domain);
  cases.add(operation("abs" + type, 1, bits), [=](const Thread &t) { return t.a % sign; }, domain);
  cases.add(
      operation("copysign" + type, 2, bits),
      [=](const Thread &t) { return t.b % sign + (t.a & sign); }, domain);

  // Whether each holds for NaN, infinity, zero, a subnormal and a normal number.
  for (auto [name, table] : {std::pair("finite", "00111"),
                             {"infinite", "01000"},
                             {"number", "01111"},
                             {"notanumber", "10000"},
                             {"normal", "00101"},
                             {"subnormal", "00010"}})
    cases.add(
        fmt::format("testp.{}{} xp, a{}", name, type, bits),
        [=](const Thread &t) {
          T a = std::abs(value(t.a));
          return table[a != a                              ? 0
                       : a == INFINITY                     ? 1
                       : a == 0                            ? 2
                       : a < std::numeric_limits<T>::min() ? 3
                                                           : 4] == '1';
        },
        domain);
  addComparisons(cases, type.substr(1), bits, domain, value);
}

void addSinglePrecision(Cases &cases) {
  auto add = [&](const char *name, int sources, float (*expected)(float, float),
                 U64 tolerance = 0) {
    cases.add(
        operation(name + std::string(".f32"), sources, 32),
        [=](const Thread &t) { return bitsOf(expected(f32(t.a), f32(t.b))); }, Domain::F32,
        tolerance);
  };
  add("mul.ftz", 2, [](float a, float b) { return flushed(flushed(a) * flushed(b)); });
  add("add.sat", 2, [](float a, float b) { return a + b > 0 ? std::min(a + b, 1.0f) : 0; });
  add("div.full", 2, [](float a, float b) { return a / b; }, 2);
  add("min.NaN", 2, [](float a, float b) { return a != a || b != b ? NAN : lesser(a, b); });
  add("max.NaN", 2, [](float a, float b) { return a != a || b != b ? NAN : greater(a, b); });
  add("rcp.approx.ftz", 1, [](float a, float) { return flushed(1 / flushed(a)); }, 1);
  add("sqrt.approx", 1, [](float a, float) { return std::sqrt(a); }, 1);
  add("ex2.approx", 1, [](float a, float) { return std::exp2(a); }, 1);
  add("ex2.approx.ftz", 1, [](float a, float) { return flushed(std::exp2(a)); }, 1);
  add("lg2.approx", 1, [](float a, float) { return std::log2(a); }, 1);
  add("sin.approx", 1, [](float a, float) { return std::sin(a); }, 1);
  add("cos.approx", 1, [](float a, float) { return std::cos(a); }, 1);
  add("tanh.approx", 1, [](float a, float) { return std::tanh(a); }, 2);
  cases.add(
      "setp.eq.ftz.f32 xp, a32, b32",
      [](const Thread &t) { return flushed(f32(t.a)) == flushed(f32(t.b)); }, Domain::F32);
  cases.add(
      "slct.ftz.b32.f32 x32, b32, c32, a32",
      [](const Thread &t) { return flushed(f32(t.a)) >= 0 ? t.b : t.c; }, Domain::F32);
  cases.example("div.approx.f32 x32, 3.0, 2.0", bitsOf(1.5f));
  cases.example("div.approx.f32 x32, 0f7F000000, 0f7F000000", 0);
  cases.example("mov.f32 x32, -1.5e+1", bitsOf(-15.0f));
}

void addDirectedRounding(Cases &cases) {
  cases.example("add.rp.f32 x32, 1.0, 0f00000001", 0x3f800001);
  cases.example("sub.rz.f32 x32, 1.0, 0f00000001", 0x3f7fffff);
  cases.example("sub.rm.f32 x32, 1.0, 1.0", 0x80000000);
  cases.example("mul.rz.f32 x32, 0f7F7FFFFF, 2.0", 0x7f7fffff);
  cases.example("fma.rm.f32 x32, 0f3F800001, 0fBF800001, 0.0", 0xbf800003);
  cases.example("div.rz.f32 x32, 1.0, 3.0", 0x3eaaaaaa);
  cases.example("div.rz.f32 r1, 1.0, 3.0; div.rn.f32 x32, 1.0, 3.0", 0x3eaaaaab);
  cases.example("sqrt.rp.f32 x32, 2.0", 0x3fb504f4);
  cases.example("rcp.rp.f64 x64, 3.0", 0x3fd5555555555556);
  cases.example("rcp.approx.ftz.f64 x64, 0d0000000000000001", bitsOf(double(INFINITY)));
  cases.example("fma.rp.f64 x64, 0d0000000000000001, 0.5, 1.0", 0x3ff0000000000001);
}

void addHalves(Cases &cases, HalfType half) {
  using Wide = long double;
  auto add = [&](const char *name, int sources, Wide (*expected)(Wide, Wide, Wide)) {
    auto both = [=](const Thread &t) {
      auto at = [&](int shift) {
        return half.nearest(expected(half(t.a >> shift), half(t.b >> shift), half(t.c >> shift)));
      };
      return at(16) << 16 | at(0);
    };
    cases.add(operation(fmt::format("{}.{}", name, half.name), sources, 16), both, half.domain);
    cases.add(operation(fmt::format("{}.{}x2", name, half.name), sources, 32), both, half.domain);
  };
  add("add", 2, [](Wide a, Wide b, Wide) { return a + b; });
  add("sub", 2, [](Wide a, Wide b, Wide) { return a - b; });
  add("mul.rn", 2, [](Wide a, Wide b, Wide) { return a * b; });
  add("fma.rn", 3, [](Wide a, Wide b, Wide c) { return a * b + c; });
  add("neg", 1, [](Wide a, Wide, Wide) { return -a; });
  add("abs", 1, [](Wide a, Wide, Wide) { return std::abs(a); });
  add("min", 2, [](Wide a, Wide b, Wide) { return lesser(a, b); });
  add("max", 2, [](Wide a, Wide b, Wide) { return greater(a, b); });
  for (const auto &[result, truth] : {std::pair<std::string, U64>("u32", 0xffff),
                                      {half.name + std::string("x2"), half.nearest(1)}})
    cases.add(
        fmt::format("set.lt.{}.{}x2 x32, a32, b32", result, half.name),
        [=](const Thread &t) {
          return (half(t.a) < half(t.b)) * truth | (half(t.a >> 16) < half(t.b >> 16)) * truth
                                                       << 16;
        },
        half.domain);
  addComparisons(cases, half.name, 16, half.domain, half);
}

} // namespace

Cases floatCases() {
  Cases cases;
  addArithmetic(cases, Domain::F32, f32);
  addArithmetic(cases, Domain::F64, f64);
  addSinglePrecision(cases);
  addDirectedRounding(cases);
  addHalves(cases, kHalf);
  addHalves(cases, kBrain);
  cases.add(
      "set.eq.f16.f16 x16, a16, b16",
      [](const Thread &t) { return kHalf.nearest(kHalf(t.a) == kHalf(t.b)); }, Domain::F16);
  // (1 + 2^-4)^2 is halfway between two values, and the tiniest addend decides.
  cases.example("mov.b16 h0, 0x3f88; mov.b16 h1, 1; fma.rn.bf16 x16, h0, h0, h1", 0x3f91);
  return cases;
}

} // namespace mpk::test
