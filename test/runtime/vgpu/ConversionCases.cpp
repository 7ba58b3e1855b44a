#include "test/runtime/vgpu/Cases.h"

#include <algorithm>
#include <cmath>

namespace mpk::test {
namespace {

void addFromInteger(Cases &cases, IntegerType from, std::span<const IntegerType> types) {
  for (IntegerType to : types) {
    // Registers may be wider than the types, and the result is extended through its own.
    for (int bits : {16, 32, 64})
      if (bits == 64 || bits == std::max(to.bits, 16))
        cases.add(fmt::format("cvt.{}.{} x{}, a64", to.name(), from.name(), bits),
                  [=](const Thread &t) { return to(from(t.a)); });
    if (to.lowest() > from.lowest() || to.highest() < from.highest())
      cases.add(fmt::format("cvt.sat.{}.{} x64, a64", to.name(), from.name()),
                [=](const Thread &t) { return std::clamp(from(t.a), to.lowest(), to.highest()); });
  }
  std::string source = fmt::format("a{}", std::max(from.bits, 16));
  cases.add("cvt.rn.f32." + from.name() + " x32, " + source,
            [=](const Thread &t) { return bitsOf(float(from(t.a))); });
  cases.add("cvt.rn.f64." + from.name() + " x64, " + source,
            [=](const Thread &t) { return bitsOf(double(from(t.a))); });
  cases.add("cvt.rn.f16." + from.name() + " x16, " + source,
            [=](const Thread &t) { return kHalf.nearest(from(t.a)); });
}

void addToIntegral(Cases &cases, const char *mode, double (*round)(double)) {
  for (IntegerType to : kIntegerTypes) {
    auto clamp = [=](double value, bool fromF64) -> U64 {
      if (std::isnan(value))
        return fromF64 || to.bits == 64 ? U64(1) << (to.bits - 1) : 0;
      return std::clamp(__int128_t(std::clamp(round(value), -1e30, 1e30)), to.lowest(),
                        to.highest());
    };
    cases.add(
        fmt::format("cvt.{}.{}.f32 x{}, a32", mode, to.name(), to.bits),
        [=](const Thread &t) { return clamp(f32(t.a), false); }, Domain::F32);
    cases.add(
        fmt::format("cvt.{}.{}.f64 x{}, a64", mode, to.name(), to.bits),
        [=](const Thread &t) { return clamp(f64(t.a), true); }, Domain::F64);
  }
  cases.add(
      fmt::format("cvt.{}.f32.f32 x32, a32", mode),
      [=](const Thread &t) { return bitsOf(float(round(f32(t.a)))); }, Domain::F32);
  cases.add(
      fmt::format("cvt.{}.f64.f64 x64, a64", mode),
      [=](const Thread &t) { return bitsOf(round(f64(t.a))); }, Domain::F64);
}

void addHalves(Cases &cases, HalfType half) {
  auto add = [&](const char *modifiers, auto convert) {
    cases.add(
        fmt::format("cvt.{}.{}.f32 x16, a32", modifiers, half.name),
        [=](const Thread &t) { return convert(f32(t.a)); }, Domain::F32);
    cases.add(
        fmt::format("cvt.{}.{}x2.f32 x32, a32, b32", modifiers, half.name),
        [=](const Thread &t) { return convert(f32(t.a)) << 16 | convert(f32(t.b)); }, Domain::F32);
  };
  add("rn", [=](float x) { return half.nearest(x); });
  add("rn.relu", [=](float x) { return half.nearest(x <= 0 ? 0 : x); });
  add("rn.satfinite", [=](float x) { return half.nearest(x) - std::isinf(half(half.nearest(x))); });
  add("rz",
      [=](float x) { return half.nearest(x) - (std::abs(half(half.nearest(x))) > std::abs(x)); });
  cases.add(
      fmt::format("cvt.f32.{} x32, a16", half.name),
      [=](const Thread &t) { return bitsOf(float(half(t.a))); }, half.domain);
  cases.add(
      fmt::format("cvt.f64.{} x64, a16", half.name),
      [=](const Thread &t) { return bitsOf(half(t.a)); }, half.domain);
  cases.add(
      fmt::format("cvt.rn.{}.f64 x16, a64", half.name),
      [=](const Thread &t) { return half.nearest(f64(t.a)); }, Domain::F64);
}

void addTensorFloat(Cases &cases) {
  cases.add(
      "cvt.rna.tf32.f32 x32, a32",
      [](const Thread &t) {
        double value = f32(t.a);
        if (!std::isfinite(value) || value == 0)
          return bitsOf(float(value)) & 0xffffe000;
        double unit = std::ldexp(1, std::max(std::ilogb(value), -126) - 10);
        return bitsOf(float(std::round(value / unit) * unit));
      },
      Domain::F32);
  cases.example("cvt.rna.satfinite.tf32.f32 x32, 0f3F801000", 0x3f802000);
  cases.example("cvt.rna.satfinite.tf32.f32 x32, 0f7F7FFFFF", 0x7f7fe000);
  cases.example("cvt.rn.tf32.f32 x32, 0f3F801000", 0x3f800000);
  cases.example("cvt.rz.tf32.f32 x32, 0fBF803FFF", 0xbf802000);
}

} // namespace

Cases conversionCases() {
  Cases cases;
  std::vector<IntegerType> integers = {{'u', 8}, {'s', 8}};
  integers.insert(integers.end(), kIntegerTypes.begin(), kIntegerTypes.end());
  for (IntegerType from : integers)
    addFromInteger(cases, from, integers);
  addToIntegral(cases, "rni", std::nearbyint);
  addToIntegral(cases, "rzi", std::trunc);
  addToIntegral(cases, "rmi", std::floor);
  addToIntegral(cases, "rpi", std::ceil);
  addHalves(cases, kHalf);
  addHalves(cases, kBrain);
  addTensorFloat(cases);
  cases.add(
      "cvt.f64.f32 x64, a32", [](const Thread &t) { return bitsOf(double(f32(t.a))); },
      Domain::F32);
  cases.add(
      "cvt.rn.f32.f64 x32, a64", [](const Thread &t) { return bitsOf(float(f64(t.a))); },
      Domain::F64);
  cases.add(
      "cvt.sat.f32.f32 x32, a32",
      [](const Thread &t) { return bitsOf(f32(t.a) > 0 ? std::min(f32(t.a), 1.0f) : 0); },
      Domain::F32);
  cases.example("cvt.rz.f32.u32 x32, 0xffffffff", 0x4f7fffff);
  cases.example("cvt.rm.f32.s32 x32, -16777217", 0xcb800001);
  cases.example("cvt.rp.f32.f64 x32, 1e-300", 1);
  cases.example("cvt.rp.ftz.f32.f64 x32, 1e-300", 0);
  cases.example("cvt.rp.f32.f64 x32, -1e300", 0xff7fffff);
  cases.example("cvt.rm.f32.f64 x32, -1e300", 0xff800000);
  cases.example("cvt.rpi.ftz.s32.f32 x32, 0f00000001", 0);
  return cases;
}

} // namespace mpk::test
