// Arithmetic on 16-bit floats, one lane at a time.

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

Decode halves(size_t sourceCount, Arithmetic compute) {
  return [=](Emitter &emitter) {
    emitter.expectOperands(1 + sourceCount);
    Values sources(3, Value::constant(0));
    for (size_t index = 0; index < sourceCount; ++index)
      sources[index] = emitter.source(1 + index, emitter.type());
    Op &op = emitter.emit(runHalves, {emitter.result(0, emitter.type())}, sources).op;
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
  forms.add("fma.rn." + types,
            halves(3, [](double a, double b, double c) { return sum(a * b, c); }));
  forms.add("neg." + types, halves(1, [](double a, double, double) { return -a; }));
  forms.add("abs." + types, halves(1, [](double a, double, double) { return std::abs(a); }));
  forms.add("min." + types, halves(2, [](double a, double b, double) { return minimum(a, b); }));
  forms.add("max." + types, halves(2, [](double a, double b, double) { return -minimum(-a, -b); }));
}

} // namespace mpk::vgpu
