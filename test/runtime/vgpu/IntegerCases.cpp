#include "test/runtime/vgpu/Cases.h"

#include <algorithm>

namespace mpk::test {
namespace {

using Big = __int128_t;

Big product(Big a, Big b) { return Big(__uint128_t(a) * __uint128_t(b)); }

void addArithmetic(Cases &cases, IntegerType type) {
  auto add = [&](const char *name, int sources, Big (*expected)(Big, Big, Big, int)) {
    std::string ptx = fmt::format("{}.{} x{}", name, type.name(), type.bits);
    for (int index = 0; index < sources; ++index)
      ptx += fmt::format(", {}{}", "abc"[index], type.bits);
    cases.add(
        ptx, [=](const Thread &t) { return expected(type(t.a), type(t.b), type(t.c), type.bits); });
  };
  add("add", 2, [](Big a, Big b, Big, int) { return a + b; });
  add("sub", 2, [](Big a, Big b, Big, int) { return a - b; });
  add("mul.lo", 2, [](Big a, Big b, Big, int) { return product(a, b); });
  add("mul.hi", 2, [](Big a, Big b, Big, int bits) { return product(a, b) >> bits; });
  add("mad.lo", 3, [](Big a, Big b, Big c, int) { return U64(product(a, b)) + c; });
  add("mad.hi", 3, [](Big a, Big b, Big c, int bits) { return (product(a, b) >> bits) + c; });
  add("div", 2, [](Big a, Big b, Big, int) { return b == 0 ? -1 : a / b; });
  add("rem", 2, [](Big a, Big b, Big, int) { return b == 0 ? a : a % b; });
  add("min", 2, [](Big a, Big b, Big, int) { return std::min(a, b); });
  add("max", 2, [](Big a, Big b, Big, int) { return std::max(a, b); });
  add("sad", 3, [](Big a, Big b, Big c, int) { return c + std::max(a - b, b - a); });
  if (type.isSigned()) {
    add("neg", 1, [](Big a, Big, Big, int) { return -a; });
    add("abs", 1, [](Big a, Big, Big, int) { return std::max(a, -a); });
  }
  if (type.bits < 64) {
    cases.add(fmt::format("mul.wide.{0} x{2}, a{1}, b{1}", type.name(), type.bits, 2 * type.bits),
              [=](const Thread &t) { return type(t.a) * type(t.b); });
    cases.add(
        fmt::format("mad.wide.{0} x{2}, a{1}, b{1}, c{2}", type.name(), type.bits, 2 * type.bits),
        [=](const Thread &t) { return type(t.a) * type(t.b) + t.c; });
  }
}

void addComparisons(Cases &cases, IntegerType type) {
  auto add = [&](const char *name, auto holds) {
    cases.add(fmt::format("setp.{0}.{1} xp, a{2}, b{2}", name, type.name(), type.bits),
              [=](const Thread &t) { return holds(type(t.a), type(t.b)); });
  };
  add("eq", std::equal_to());
  add("ne", std::not_equal_to());
  add("lt", std::less());
  add("le", std::less_equal());
  add("gt", std::greater());
  add("ge", std::greater_equal());
  if (!type.isSigned()) {
    add("lo", std::less());
    add("ls", std::less_equal());
    add("hi", std::greater());
    add("hs", std::greater_equal());
  }
  cases.add(fmt::format("set.lt.s32.{0} x32, a{1}, b{1}", type.name(), type.bits),
            [=](const Thread &t) { return type(t.a) < type(t.b) ? -1 : 0; });
  cases.add(fmt::format("selp.{0} x{1}, a{1}, b{1}, cp", type.name(), type.bits),
            [](const Thread &t) { return t.c & 1 ? t.a : t.b; });
}

void addPredicateCombinations(Cases &cases) {
  cases.add("setp.ne.and.b32 xp, a32, b32, !cp",
            [](const Thread &t) { return U32(t.a) != U32(t.b) && !(t.c & 1); });
  cases.add("setp.eq.or.b64 p1|xp, a64, b64, cp",
            [](const Thread &t) { return t.a != t.b || t.c & 1; });
  cases.add("setp.lt.xor.u64 xp|p1, a64, b64, cp",
            [](const Thread &t) { return (t.a < t.b) ^ (t.c & 1); });
  cases.add("setp.lt.u64 p1|xp, a64, b64", [](const Thread &t) { return t.a >= t.b; });
  cases.add("set.eq.f32.b16 x32, a16, b16",
            [](const Thread &t) { return bitsOf(float(U16(t.a) == U16(t.b))); });
  cases.add("slct.u64.s32 x64, a64, b64, c32",
            [](const Thread &t) { return S32(t.c) >= 0 ? t.a : t.b; });
}

/// Each case is the high word of a two-word result, or a carry out of that.
void addCarries(Cases &cases, int bits) {
  IntegerType word{'u', bits};
  auto ptx = [&](const char *text) { return fmt::format(fmt::runtime(text), bits); };
  cases.add(ptx("add.cc.u{0} x{0}, a{0}, b{0}; addc.u{0} x{0}, c{0}, e{0}"),
            [=](const Thread &t) { return t.c + t.e + ((word(t.a) + word(t.b)) >> bits); });
  cases.add(ptx("sub.cc.u{0} x{0}, a{0}, b{0}; subc.u{0} x{0}, c{0}, e{0}"),
            [=](const Thread &t) { return t.c - t.e - (word(t.a) < word(t.b)); });
  cases.add(
      ptx("add.cc.u{0} x{0}, c{0}, e{0}; addc.cc.u{0} a{0}, a{0}, b{0}; addc.u{0} x{0}, 0, 0"),
      [=](const Thread &t) {
        return (word(t.a) + word(t.b) + ((word(t.c) + word(t.e)) >> bits)) >> bits;
      });
  cases.add(
      ptx("sub.cc.u{0} x{0}, c{0}, e{0}; subc.cc.u{0} a{0}, a{0}, b{0}; subc.u{0} x{0}, 0, 0"),
      [=](const Thread &t) {
        return word(t.a) - word(t.b) - (word(t.c) < word(t.e)) < 0 ? -1 : 0;
      });
  for (IntegerType type : {word, IntegerType{'s', bits}})
    cases.add(
        fmt::format("mad.lo.cc.{0} x{1}, a{1}, b{1}, c{1}; madc.hi.{0} x{1}, a{1}, b{1}, e{1}",
                    type.name(), bits),
        [=](const Thread &t) {
          return t.e + ((product(type(t.a), type(t.b)) + word(t.c)) >> bits);
        });
}

void addNarrowProducts(Cases &cases, char letter) {
  IntegerType type{letter, 24};
  cases.add(fmt::format("mul24.lo.{}32 x32, a32, b32", letter),
            [=](const Thread &t) { return type(t.a) * type(t.b); });
  cases.add(fmt::format("mul24.hi.{}32 x32, a32, b32", letter),
            [=](const Thread &t) { return type(t.a) * type(t.b) >> 16; });
  cases.add(fmt::format("mad24.lo.{}32 x32, a32, b32, c32", letter),
            [=](const Thread &t) { return type(t.a) * type(t.b) + t.c; });
  for (char other : {'u', 's'})
    cases.add(fmt::format("dp4a.{}32.{}32 x32, a32, b32, c32", letter, other),
              [=](const Thread &t) {
                Big sum = t.c;
                for (int shift : {0, 8, 16, 24})
                  sum += IntegerType{letter, 8}(t.a >> shift) * IntegerType{other, 8}(t.b >> shift);
                return sum;
              });
}

} // namespace

Cases integerCases() {
  Cases cases;
  for (IntegerType type : kIntegerTypes) {
    addArithmetic(cases, type);
    addComparisons(cases, type);
  }
  addPredicateCombinations(cases);
  addCarries(cases, 32);
  addCarries(cases, 64);
  addNarrowProducts(cases, 'u');
  addNarrowProducts(cases, 's');
  cases.add("add.sat.s32 x32, a32, b32", [](const Thread &t) {
    return std::clamp<S64>(S64(S32(t.a)) + S32(t.b), INT32_MIN, INT32_MAX);
  });
  cases.add("sub.sat.s32 x32, a32, b32", [](const Thread &t) {
    return std::clamp<S64>(S64(S32(t.a)) - S32(t.b), INT32_MIN, INT32_MAX);
  });
  cases.add("mov.b64 x64, a64; add.s64 x64, x64, x64; add.s64 x64, x64, -1",
            [](const Thread &t) { return 2 * t.a - 1; });
  cases.example("mad.lo.u32 x32, 0x10U, 010, 0b11", 131);
  return cases;
}

} // namespace mpk::test
