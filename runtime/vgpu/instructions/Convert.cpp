#include "runtime/vgpu/instructions/Lanewise.h"
#include "runtime/vgpu/instructions/Rounding.h"

#include <algorithm>
#include <cmath>

namespace mpk::vgpu {
namespace {

constexpr U32 kNaN16 = 0x7fff;

/// Any conversion. It fits in an op's immediate.
struct Conversion {
  Type to;
  Type from;
  Rounding rounding;
  bool toIntegral : 1;
  bool saturates : 1;
  bool rectifies : 1;
  bool staysFinite : 1;

  U64 toInteger(Exact value) const {
    if (std::isnan(value))
      return from == kF64 || to.bits == 64 ? U64(1) << (to.bits - 1) : 0;
    if (to.kind == Type::Unsigned)
      return U64(std::clamp<Exact>(value, 0, ~U64(0) >> (64 - to.bits)));
    S64 largest = INT64_MAX >> (64 - to.bits);
    return S64(std::clamp<Exact>(value, -largest - 1, largest));
  }

  U64 operator()(U64 bits) const {
    Exact value = decodeNumber(bits, from);
    if (toIntegral)
      value = roundToIntegral(value, rounding);
    if (!to.isFloat())
      return toInteger(value);
    if (saturates)
      value = value > 0 ? std::min<Exact>(value, 1) : 0;
    if (rectifies && value <= 0)
      value = 0;
    return encodeFloat(value, to, rounding, staysFinite);
  }
};

const Op *runConversion(Warp &warp, const Op *op, Mask lanes) {
  auto convert = loadAs<Conversion>(&op->immediate);
  for (int lane : SetBits(lanes))
    setWideResult(warp, op, lane, convert(wideSource(warp, op, 2, lane)));
  return op + 1;
}

Conversion conversionOf(const Emitter &emitter) {
  size_t integral = emitter.which({"rni", "rzi", "rmi", "rpi"});
  size_t fractional = emitter.which({"rn", "rz", "rm", "rp", "rna"});
  Conversion conversion{emitter.type(0).element(),
                        emitter.type(1),
                        Rounding(integral < 4 ? integral : fractional % 5),
                        integral < 4,
                        emitter.has("sat"),
                        emitter.has("relu"),
                        emitter.has("satfinite")};
  bool losesPrecision = conversion.to.isFloat() && conversion.to.bits < conversion.from.bits;
  if (losesPrecision && fractional == 5)
    emitter.refuse("a conversion that loses precision needs a rounding such as .rn");
  return conversion;
}

/// Gives 64 bits, of which the low ones are the result.
Value emitConversion(Emitter &emitter, size_t sourceIndex) {
  Conversion conversion = conversionOf(emitter);
  Value source = conversion.from == kF32
                     ? floatSource(emitter, sourceIndex, kF32)
                     : emitter.source(sourceIndex, conversion.from, Fit::OrWider);
  Value result = emitter.temporary(kB64);
  Op &op =
      emitter.emit(runConversion, {result}, {source.high ? source : Value::join(source, source)})
          .op;
  static_assert(sizeof conversion <= sizeof op.immediate);
  storeAs(&op.immediate, conversion);
  if (conversion.to == kF32 && emitter.has("ftz"))
    emitFlush(emitter, result.lowHalf(), result.lowHalf());
  return result;
}

void decodeAny(Emitter &emitter) {
  emitter.expectOperands(2);
  Value result = emitConversion(emitter, 1);
  emitExtension(emitter, emitter.result(0, emitter.type(0), Fit::OrWider), result, emitter.type(0));
}

void decodePacking(Emitter &emitter) {
  emitter.expectOperands(3);
  Values halves = {emitConversion(emitter, 1).lowHalf(), emitConversion(emitter, 2).lowHalf()};
  emitter.emit(handlersOf([](U32 high, U32 low) { return high << 16 | low; }),
               {emitter.result(0, kB32)}, halves);
}

void decodeBetweenIntegers(Emitter &emitter) {
  emitter.expectOperands(2);
  Type to = emitter.type(0);
  Type from = emitter.type(1);
  Value source = emitter.source(1, from, Fit::OrWider);
  Value result = emitter.result(0, to, Fit::OrWider);
  if (to.bits <= from.bits)
    return emitExtension(emitter, result, source, to);
  if (to.bits == (result.high ? 64 : 32))
    return emitExtension(emitter, result, source, from);
  Value widened = emitter.temporary(kB32);
  emitExtension(emitter, widened, source, from);
  emitExtension(emitter, result, widened, to);
}

MPK_INLINE U32 toBf16(float value) {
  U32 bits = std::bit_cast<U32>(value);
  return isNaN(value) ? kNaN16 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

MPK_INLINE U32 cutToBf16(float value) {
  return isNaN(value) ? kNaN16 : std::bit_cast<U32>(value) >> 16;
}

MPK_INLINE U32 toF16(float value) {
  return isNaN(value) ? kNaN16 : std::bit_cast<U16>(static_cast<_Float16>(value));
}

/// What kernels do often enough to deserve a vectorised handler.
void addFastForms(Forms &forms) {
  forms.add("cvt.rn.f32.s32", lanewise([](S32 a) { return float(a); }));
  forms.add("cvt.rn.f32.u32", lanewise([](U32 a) { return float(a); }));
  forms.add("cvt.f32.f16", lanewise([](U16 a) { return float(std::bit_cast<_Float16>(a)); }));
  forms.add("cvt.f32.bf16", lanewise([](U16 a) { return std::bit_cast<float>(U32(a) << 16); }));
  forms.add("cvt.rn.f16.f32", lanewise([](float a) { return U16(toF16(a)); }));
  forms.add("cvt.rn.bf16.f32", lanewise([](float a) { return U16(toBf16(a)); }));
  forms.add("cvt.rn.bf16x2.f32",
            lanewise([](float a, float b) { return toBf16(a) << 16 | toBf16(b); }));
  forms.add("cvt.rz.bf16x2.f32",
            lanewise([](float a, float b) { return cutToBf16(a) << 16 | cutToBf16(b); }));
  forms.add("cvt.rn.f16x2.f32",
            lanewise([](float a, float b) { return toF16(a) << 16 | toF16(b); }));
  forms.add("cvt.rna.tf32.f32", lanewise([](float a) {
              return (isNaN(a) ? 0x7fffffff : std::bit_cast<U32>(a) + 0x1000) & ~U32(0x1fff);
            }));
}

} // namespace

void emitExtension(Emitter &emitter, const Value &to, const Value &from, Type type) {
  if (type.bits == 64)
    return emitMove(emitter, to, from);
  bool isSigned = type.kind == Type::Signed;
  Value low = from.lowHalf();
  if (type.bits < 32) {
    constexpr std::array kExtensions = {
        handlersOf([](U8 a) { return U32(a); }), handlersOf([](S8 a) { return U32(a); }),
        handlersOf([](U16 a) { return U32(a); }), handlersOf([](S16 a) { return U32(a); })};
    emitter.emit(kExtensions[type.bits / 16 * 2 + isSigned], {to.lowHalf()}, {low});
    if (!to.high)
      return;
    low = to.lowHalf();
  }
  if (to.high && isSigned)
    emitter.emit(handlersOf([](S32 a) { return Halves{U32(a), U32(a >> 31)}; }), {to}, {low});
  else
    emitMove(emitter, to, to.high ? Value::join(low, Value::constant(0)) : low);
}

void addConvertForms(Forms &forms) {
  addFastForms(forms);
  std::string integers = ".u8|u16|u32|u64|s8|s16|s32|s64";
  std::string floats = ".f16|bf16|f32|f64";
  forms.add("cvt" + integers + integers, decodeBetweenIntegers);
  forms.add("cvt.sat" + integers + integers, decodeAny);
  forms.add("cvt.rni|rzi|rmi|rpi.ftz?.sat?" + integers + floats, decodeAny);
  forms.add("cvt.rn|rz|rm|rp.ftz?.sat?" + floats + integers, decodeAny);
  forms.add("cvt.rn|rz|rm|rp|rni|rzi|rmi|rpi?.ftz?.sat?" + floats + floats, decodeAny);
  forms.add("cvt.rn|rz.relu?.satfinite?.f16|bf16.f32", decodeAny);
  forms.add("cvt.rn|rz.relu?.satfinite?.f16x2|bf16x2.f32", decodePacking);
  forms.add("cvt.rna.satfinite.tf32.f32", decodeAny);
  forms.add("cvt.rn|rz.relu?.satfinite?.tf32.f32", decodeAny, 90);
}

} // namespace mpk::vgpu
