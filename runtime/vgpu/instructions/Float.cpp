#include "runtime/vgpu/instructions/Lanewise.h"

#include <cfenv>
#include <cmath>
#include <numbers>

namespace mpk::vgpu {
namespace {

/// Runs the handler in `immediate` with the host rounding as `mode` says.
const Op *runWithRounding(Warp &warp, const Op *op, Mask lanes) {
  constexpr std::array kModes = {FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[op->mode]);
  const Op *next = reinterpret_cast<Handler>(op->immediate)(warp, op, lanes);
  std::fesetround(FE_TONEAREST);
  return next;
}

/// One op with the steps around it that .ftz, .sat and a rounding mode ask for.
Decode floatDecoder(Handlers handlers, size_t sourceCount) {
  return [=](Emitter &emitter) {
    emitter.expectOperands(1 + sourceCount);
    Values sources;
    for (size_t index = 1; index <= sourceCount; ++index)
      sources.push_back(floatSource(emitter, index, emitter.type()));
    Value result = emitter.result(0, emitter.type());
    Op &op = emitter.emit(handlers, {result}, sources).op;
    if (size_t mode = emitter.which({"rz", "rm", "rp"}); mode < 3) {
      op.immediate = reinterpret_cast<S64>(std::exchange(op.run, runWithRounding));
      op.mode = mode;
    }
    if (emitter.has("ftz"))
      emitFlush(emitter, result, result);
    if (emitter.has("sat"))
      emitter.emit(handlersOf([](float a) { return a > 0 ? (a < 1 ? a : 1.0f) : 0.0f; }), {result},
                   {result});
  };
}

template <typename Function>
Decode floating(Function function) {
  return floatDecoder(handlersOf(function), Lanewise<Function>::kSources.size());
}

/// Ignores a NaN, and takes -0 to be less than +0.
template <typename T>
MPK_INLINE T minimum(T a, T b) {
  return a < b || isNaN(b) || (a == b && std::signbit(a)) ? a : b;
}

template <typename T>
MPK_INLINE T maximum(T a, T b) {
  return -minimum(-a, -b);
}

/// A polynomial, because it vectorises and no library's version changes its bits.
MPK_INLINE float powerOfTwo(float exponent) {
  constexpr double kRounder = 0x1.8p52;
  double x = exponent < -160 ? -160 : (exponent > 130 ? 130 : exponent);
  double shifted = x + kRounder;
  double fraction = (x - (shifted - kRounder)) * std::numbers::ln2;
  double sum = 1;
#pragma unroll
  for (int term = 8; term > 0; --term)
    sum = 1 + sum * (fraction * (1.0 / term));
  return float(sum * std::bit_cast<double>((std::bit_cast<U64>(shifted) + 1023) << 52));
}

template <typename T, typename Bits>
void addArithmetic(Forms &forms, const std::string &flush, const std::string &saturate) {
  constexpr Bits kSign = Bits(1) << (8 * sizeof(T) - 1);
  std::string type = "." + typeName<T>();
  std::string rounding = ".rn|rz|rm|rp";
  std::string optional = rounding + "?" + flush + saturate + type;
  forms.add("add" + optional, floating([](T a, T b) { return a + b; }));
  forms.add("sub" + optional, floating([](T a, T b) { return a - b; }));
  forms.add("mul" + optional, floating([](T a, T b) { return a * b; }));
  forms.add("fma|mad" + rounding + flush + saturate + type,
            floating([](T a, T b, T c) { return __builtin_elementwise_fma(a, b, c); }));
  forms.add("div" + rounding + flush + type, floating([](T a, T b) { return a / b; }));
  forms.add("rcp" + rounding + "|approx.ftz?" + type, floating([](T a) { return 1 / a; }));
  forms.add("sqrt" + rounding + "|approx" + flush + type,
            floating([](T a) { return std::sqrt(a); }));
  forms.add("rsqrt.approx.ftz?" + type, floating([](T a) { return T(1 / std::sqrt(double(a))); }));
  forms.add("min" + flush + type, floating([](T a, T b) { return minimum(a, b); }));
  forms.add("max" + flush + type, floating([](T a, T b) { return maximum(a, b); }));
  forms.add("neg" + flush + type, floating([](Bits a) { return a ^ kSign; }));
  forms.add("abs" + flush + type, floating([](Bits a) { return a & ~kSign; }));
  forms.add("copysign" + type, floating([](Bits a, Bits b) { return (a & kSign) | (b & ~kSign); }));

  forms.add("testp.finite" + type, lanewise([](T a) { return std::isfinite(a); }));
  forms.add("testp.infinite" + type, lanewise([](T a) { return std::isinf(a); }));
  forms.add("testp.number" + type, lanewise([](T a) { return !std::isnan(a); }));
  forms.add("testp.notanumber" + type, lanewise([](T a) { return std::isnan(a); }));
  forms.add("testp.normal" + type, lanewise([](T a) { return std::isnormal(a) || a == 0; }));
  forms.add("testp.subnormal" + type,
            lanewise([](T a) { return std::fpclassify(a) == FP_SUBNORMAL; }));
}

} // namespace

void emitFlush(Emitter &emitter, const Value &to, const Value &from) {
  constexpr U32 kSign = 0x80000000;
  if (from.high)
    emitter.emit(
        handlersOf([](Halves a) { return a.high & 0x7ff00000 ? a : Halves{0, a.high & kSign}; }),
        {to}, {from});
  else
    emitter.emit(handlersOf([](U32 a) { return a & 0x7f800000 ? a : a & kSign; }), {to}, {from});
}

Value floatSource(Emitter &emitter, size_t index, Type type) {
  Value value = emitter.source(index, type);
  if (!emitter.has("ftz"))
    return value;
  Value flushed = emitter.temporary(type);
  emitFlush(emitter, flushed, value);
  return flushed;
}

void addFloatForms(Forms &forms) {
  addArithmetic<float, U32>(forms, ".ftz?", ".sat?");
  addArithmetic<double, U64>(forms, "", "");
  forms.add("div.full.ftz?.f32", floating([](float a, float b) { return a / b; }));
  // By definition a * (1 / b), and the reciprocal of a huge divisor is flushed.
  forms.add("div.approx.ftz?.f32", floating([](float a, float b) {
              return std::abs(b) > 0x1p126f ? a * std::copysign(0.0f, b) : a / b;
            }));
  forms.add("min.NaN.ftz?.f32", floating([](float a, float b) {
              return std::isunordered(a, b) ? NAN : minimum(a, b);
            }));
  forms.add("max.NaN.ftz?.f32", floating([](float a, float b) {
              return std::isunordered(a, b) ? NAN : maximum(a, b);
            }));
  forms.add("ex2.approx.ftz?.f32", floating([](float a) { return powerOfTwo(a); }));
  forms.add("lg2.approx.ftz?.f32", floating([](float a) { return float(std::log2(double(a))); }));
  forms.add("sin.approx.ftz?.f32", floating([](float a) { return float(std::sin(double(a))); }));
  forms.add("cos.approx.ftz?.f32", floating([](float a) { return float(std::cos(double(a))); }));
  forms.add("tanh.approx.f32", floating([](float a) { return float(std::tanh(double(a))); }));
}

} // namespace mpk::vgpu
