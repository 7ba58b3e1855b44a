// The expected values follow the specification's pseudo-code, a bit at a time.

#include "test/runtime/vgpu/Cases.h"

#include <algorithm>

namespace mpk::test {
namespace {

bool bit(U64 value, S64 index) { return index >= 0 && index < 64 && (value >> index & 1); }

U64 fromBits(int count, const std::function<bool(S64)> &bitAt) {
  U64 value = 0;
  for (int index = 0; index < count; ++index)
    value |= U64(bitAt(index)) << index;
  return value;
}

S64 highestOne(U64 value, int bits) {
  S64 index = bits - 1;
  while (index >= 0 && !bit(value, index))
    --index;
  return index;
}

void addLogic(Cases &cases, const std::string &type, const std::string &width) {
  auto ptx = [&](const char *name) {
    return fmt::format("{0}.{1} x{2}, a{2}, b{2}", name, type, width);
  };
  cases.add(ptx("and"), [](const Thread &t) { return t.a & t.b; });
  cases.add(ptx("or"), [](const Thread &t) { return t.a | t.b; });
  cases.add(ptx("xor"), [](const Thread &t) { return t.a ^ t.b; });
  cases.add(fmt::format("not.{0} x{1}, a{1}", type, width), [](const Thread &t) { return ~t.a; });
  cases.add(fmt::format("mov.{0} x{1}, a{1}", type, width), [](const Thread &t) { return t.a; });
}

void addShifts(Cases &cases, IntegerType type) {
  int bits = type.bits;
  cases.add(fmt::format("shr.{0} x{1}, a{1}, b32", type.name(), bits),
            [=](const Thread &t) { return type(t.a) >> std::min<U32>(t.b, bits); });
  if (type.isSigned())
    return;
  cases.add(fmt::format("shl.b{0} x{0}, a{0}, b32", bits), [=](const Thread &t) {
    return fromBits(bits, [&](S64 i) { return bit(t.a, i - U32(t.b)); });
  });
  cases.add(fmt::format("cnot.b{0} x{0}, a{0}", bits),
            [=](const Thread &t) { return type(t.a) == 0; });
}

void addFields(Cases &cases, IntegerType type) {
  int bits = type.bits;
  cases.add(fmt::format("bfe.{0} x{1}, a{1}, b32, c32", type.name(), bits), [=](const Thread &t) {
    int position = t.b & 0xff;
    int length = t.c & 0xff;
    bool sign = type.isSigned() && length != 0 && bit(t.a, std::min(position + length, bits) - 1);
    return fromBits(bits, [&](S64 i) {
      return i < length && position + i < bits ? bit(t.a, position + i) : sign;
    });
  });
  auto find = [=](U64 a) { return highestOne(type(a) < 0 ? ~a : a, bits); };
  cases.add(fmt::format("bfind.{} x32, a{}", type.name(), bits),
            [=](const Thread &t) { return find(t.a); });
  cases.add(fmt::format("bfind.shiftamt.{} x32, a{}", type.name(), bits),
            [=](const Thread &t) { return find(t.a) < 0 ? -1 : bits - 1 - find(t.a); });
  if (type.isSigned())
    return;
  cases.add(fmt::format("bfi.b{0} x{0}, a{0}, b{0}, c32, e32", bits), [=](const Thread &t) {
    return fromBits(bits, [&](S64 i) {
      S64 inField = i - U8(t.c);
      return inField >= 0 && inField < U8(t.e) ? bit(t.a, inField) : bit(t.b, i);
    });
  });
  cases.add(fmt::format("popc.b{0} x32, a{0}", bits),
            [=](const Thread &t) { return std::popcount(U64(type(t.a))); });
  cases.add(fmt::format("clz.b{0} x32, a{0}", bits),
            [=](const Thread &t) { return bits - 1 - find(t.a); });
  cases.add(fmt::format("brev.b{0} x{0}, a{0}", bits), [=](const Thread &t) {
    return fromBits(bits, [&](S64 i) { return bit(t.a, bits - 1 - i); });
  });
}

void addClampingOrWrapping(Cases &cases, const std::string &mode) {
  auto amount = [clamps = mode == "clamp"](U32 count) -> S64 {
    return clamps ? std::min(count, 32u) : count % 32;
  };
  auto both = [](const Thread &t) { return t.b << 32 | U32(t.a); };
  cases.add("shf.l." + mode + ".b32 x32, a32, b32, c32",
            [=](const Thread &t) { return both(t) >> (32 - amount(t.c)); });
  cases.add("shf.r." + mode + ".b32 x32, a32, b32, c32",
            [=](const Thread &t) { return both(t) >> amount(t.c); });
  cases.add("bmsk." + mode + ".b32 x32, a32, b32", [=](const Thread &t) {
    return fromBits(32, [&](S64 i) { return i >= amount(t.a) && i < amount(t.a) + amount(t.b); });
  });
  for (char letter : {'u', 's'})
    cases.add(fmt::format("szext.{}.{}32 x32, a32, b32", mode, letter), [=](const Thread &t) {
      return amount(t.b) == 0 ? 0 : IntegerType{letter, int(amount(t.b))}(t.a);
    });
}

void addPacking(Cases &cases) {
  cases.add("mov.b64 x64, {a32, b32}", [](const Thread &t) { return t.b << 32 | U32(t.a); });
  cases.add("mov.b32 x32, {a16, b16}", [](const Thread &t) { return t.b << 16 | U16(t.a); });
  cases.add("mov.b64 {r1, r2}, a64; mov.b64 x64, {r2, r1}",
            [](const Thread &t) { return std::rotl(t.a, 32); });
  cases.add("mov.b32 {_, x16}, a32", [](const Thread &t) { return t.a >> 16; });
  cases.add("mov.b64 {h0, h1, h2, h3}, a64; mov.b64 x64, {h1, h2, h3, h0}",
            [](const Thread &t) { return std::rotr(t.a, 16); });
  cases.add("{ .reg .b8 q<4>; mov.b32 {q0, q1, q2, q3}, a32; mov.b32 x32, {q3, q2, q1, q0}; } "
            "not.b32 x32, x32",
            [](const Thread &t) { return ~__builtin_bswap32(t.a); });
}

} // namespace

Cases bitCases() {
  Cases cases;
  addLogic(cases, "pred", "p");
  for (std::string bits : {"16", "32", "64"})
    addLogic(cases, "b" + bits, bits);
  for (IntegerType type : kIntegerTypes) {
    addShifts(cases, type);
    if (type.bits > 16)
      addFields(cases, type);
  }
  addClampingOrWrapping(cases, "clamp");
  addClampingOrWrapping(cases, "wrap");
  addPacking(cases);
  cases.add("prmt.b32 x32, a32, b32, c32", [](const Thread &t) {
    return fromBits(32, [&](S64 i) {
      U64 selector = t.c >> (i / 8 * 4);
      return bit(t.b << 32 | U32(t.a), S64(selector & 7) * 8 + (selector & 8 ? 7 : i % 8));
    });
  });
  constexpr U32 kA = 0xf0, kB = 0xcc, kC = 0xaa;
  cases.add(fmt::format("lop3.b32 x32, a32, b32, c32, {}", ((kA & ~kB) ^ ~kC) & 0xff),
            [](const Thread &t) { return (t.a & ~t.b) ^ ~t.c; });
  return cases;
}

} // namespace mpk::test
