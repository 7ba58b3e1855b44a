// Arithmetic on 16-bit floats, mostly one lane at a time.

#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Rounding.h"
#include "runtime/vgpu/instructions/Rows.h"

#include <cmath>

namespace mpk::vgpu {
namespace {

using Arithmetic = double (*)(double a, double b, double c);

/// Rounds to odd, so that rounding again to 16 bits gives what rounding once would.
double sum(double a, double b) {
  double rounded = a + b;
  double partOfB = rounded - a;
  double error = (a - (rounded - partOfB)) + (b - partOfB);
  if (!std::isfinite(rounded) || error == 0 || std::bit_cast<U64>(rounded) & 1)
    return rounded;
  return std::nextafter(rounded, error * INFINITY);
}

double minimum(double a, double b) {
  return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
}

/// `immediate` is the Arithmetic, and `mode` the kind of float. A scalar's upper half is computed
/// too, and means nothing.
const Op *runHalves(Warp &warp, const Op *op, Mask lanes) {
  auto compute = reinterpret_cast<Arithmetic>(op->immediate);
  Type type{Type::Kind(op->mode), 16};
  for (int lane : SetBits(lanes)) {
    U32 packed = 0;
    for (int shift : {0, 16}) {
      auto source = [&](int slot) {
        return double(decodeNumber(warp.source(op->operands[slot])[lane] >> shift, type));
      };
      packed |= encodeFloat(compute(source(1), source(2), source(3)), type, Rounding::NearestEven)
                << shift;
    }
    warp.result(op->operands[0])[lane] = packed;
  }
  return op + 1;
}

/// Unpacking quantised weights is mostly this. A product of two bf16 is exact in float64, so a sum
/// that also gives it back when the addend is taken away is too, and needs only one rounding.
MPK_INLINE const Op *runBfloatFma(Warp &warp, const Op *op, Mask lanes) {
  const Row &a = warp.source(op->operands[1]);
  const Row &b = warp.source(op->operands[2]);
  const Row &c = warp.source(op->operands[3]);
  // The bits of a float64's fraction that bf16 lacks.
  constexpr int kDropped = 45;
  U32 packed[kWarpSize];
  U32 inexact = 0;
#pragma clang loop vectorize(assume_safety)
  for (int lane = 0; lane < kWarpSize; ++lane) {
    auto half = [&](int shift) {
      auto widened = [&](U32 bits) { return double(std::bit_cast<float>(bits >> shift << 16)); };
      double product = widened(a[lane]) * widened(b[lane]);
      double addend = widened(c[lane]);
      double total = product + addend;
      U64 wide = std::bit_cast<U64>(total);
      wide += (U64(1) << (kDropped - 1)) - 1 + (wide >> kDropped & 1);
      double rounded = std::bit_cast<double>(wide >> kDropped << kDropped);
      U32 bits = std::bit_cast<U32>(float(rounded)) >> 16 << 16;
      inexact |= U32(total - addend != product) | U32(total - product != addend) |
                 U32(std::bit_cast<float>(bits) != rounded);
      return bits >> 16 << shift;
    };
    packed[lane] = half(0) | half(16);
  }
  if (inexact != 0 || lanes != ~Mask(0))
    return runHalves(warp, op, lanes);
  std::ranges::copy(packed, &warp.result(op->operands[0])[0]);
  return op + 1;
}

Decode halves(size_t sourceCount, Arithmetic compute, Handlers handlers = runHalves) {
  return [=](Emitter &emitter) {
    emitter.expectOperands(1 + sourceCount);
    Values sources(3, Value::constant(0));
    for (size_t index = 0; index < sourceCount; ++index)
      sources[index] = emitter.source(1 + index, emitter.type());
    Op &op = emitter.emit(handlers, {emitter.result(0, emitter.type())}, sources).op;
    op.immediate = reinterpret_cast<S64>(compute);
    op.mode = emitter.type().kind;
  };
}

} // namespace

void addHalfForms(Forms &forms) {
  for (const auto &[types, since] :
       {std::pair<std::string, int>("f16|f16x2", 0), {"bf16|bf16x2", 90}}) {
    forms.add("add.rn?." + types, halves(2, [](double a, double b, double) { return sum(a, b); }),
              since);
    forms.add("sub.rn?." + types, halves(2, [](double a, double b, double) { return sum(a, -b); }),
              since);
    forms.add("mul.rn?." + types, halves(2, [](double a, double b, double) { return a * b; }),
              since);
  }
  std::string types = "f16|f16x2|bf16|bf16x2";
  Arithmetic fused = [](double a, double b, double c) { return sum(a * b, c); };
  forms.add("fma.rn.f16|f16x2|bf16", halves(3, fused));
  forms.add("fma.rn.bf16x2", halves(3, fused, kVectorised<&runBfloatFma>));
  forms.add("neg." + types, halves(1, [](double a, double, double) { return -a; }));
  forms.add("abs." + types, halves(1, [](double a, double, double) { return std::abs(a); }));
  forms.add("min." + types, halves(2, [](double a, double b, double) { return minimum(a, b); }));
  forms.add("max." + types, halves(2, [](double a, double b, double) { return -minimum(-a, -b); }));
}

} // namespace mpk::vgpu
