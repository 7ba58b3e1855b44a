#include "runtime/vgpu/instructions/Lanewise.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

template <typename T>
using Twice = std::conditional_t<
    sizeof(T) == 2, std::conditional_t<std::is_signed_v<T>, S32, U32>,
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, S64, U64>,
                       std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>>>;

template <typename T>
MPK_INLINE T highProduct(T a, T b) {
  return T(Twice<T>(a) * Twice<T>(b) >> 8 * sizeof(T));
}

/// PTX leaves division by zero unspecified. It gives all ones here.
template <typename T>
MPK_INLINE T quotient(T a, T b) {
  if (std::is_signed_v<T> && b == T(-1))
    return T(-U64(a));
  return b == 0 ? T(-1) : T(a / b);
}

/// What has the same bits for signed and unsigned operands.
template <typename T>
void addSignless(Forms &forms) {
  std::string types = fmt::format("s{0}|u{0}", 8 * sizeof(T));
  if constexpr (sizeof(T) < 8) {
    forms.add("add." + types, lanewise([](T a, T b) { return T(a + b); }));
    forms.add("sub." + types, lanewise([](T a, T b) { return T(a - b); }));
  } else {
    forms.add("add." + types, lanewise([](Halves a, Halves b) {
                U32 low = a.low + b.low;
                return Halves{low, a.high + b.high + (low < a.low)};
              }));
    forms.add("sub." + types, lanewise([](Halves a, Halves b) {
                return Halves{a.low - b.low, a.high - b.high - (a.low < b.low)};
              }));
  }
  forms.add("mul.lo." + types, lanewise([](T a, T b) { return T(U64(a) * b); }));
  forms.add("mad.lo." + types, lanewise([](T a, T b, T c) { return T(U64(a) * b + c); }));
}

template <typename T>
void addSignAware(Forms &forms) {
  std::string type = typeName<T>();
  forms.add("mul.hi." + type, lanewise([](T a, T b) { return highProduct(a, b); }));
  forms.add("mad.hi." + type,
            lanewise([](T a, T b, T c) { return T(U64(highProduct(a, b)) + U64(c)); }));
  forms.add("div." + type, lanewise([](T a, T b) { return quotient(a, b); }));
  forms.add("rem." + type,
            lanewise([](T a, T b) { return T(U64(a) - U64(quotient(a, b)) * U64(b)); }));
  forms.add("min." + type, lanewise([](T a, T b) { return a < b ? a : b; }));
  forms.add("max." + type, lanewise([](T a, T b) { return a > b ? a : b; }));
  forms.add("sad." + type, lanewise([](T a, T b, T c) {
              return T(U64(c) + (a < b ? U64(b) - U64(a) : U64(a) - U64(b)));
            }));
  if constexpr (sizeof(T) < 8) {
    using Wide = Twice<T>;
    forms.add("mul.wide." + type, lanewise([](T a, T b) { return Wide(a) * Wide(b); }));
    forms.add("mad.wide." + type,
              lanewise([](T a, T b, Wide c) { return Wide(U64(Wide(a) * Wide(b)) + U64(c)); }));
  }
  if constexpr (std::is_signed_v<T>) {
    forms.add("neg." + type, lanewise([](T a) { return T(-U64(a)); }));
    forms.add("abs." + type, lanewise([](T a) { return a < 0 ? T(-U64(a)) : a; }));
  }
}

template <typename T>
MPK_INLINE S64 product24(T a, T b) {
  return S64(T(U32(a) << 8) >> 8) * (T(U32(b) << 8) >> 8);
}

template <typename T>
void add24Bit(Forms &forms) {
  std::string type = typeName<T>();
  forms.add("mul24.lo." + type, lanewise([](T a, T b) { return U32(product24(a, b)); }));
  forms.add("mul24.hi." + type, lanewise([](T a, T b) { return U32(product24(a, b) >> 16); }));
  forms.add("mad24.lo." + type, lanewise([](T a, T b, U32 c) { return U32(product24(a, b)) + c; }));
}

template <typename A, typename B>
void addDotProduct(Forms &forms, const std::string &types) {
  forms.add("dp4a." + types, lanewise([](U32 a, U32 b, U32 c) {
              for (int shift = 0; shift < 32; shift += 8)
                c += A(a >> shift) * B(b >> shift);
              return c;
            }));
}

/// d = a + b + carry or a - b - carry, and the carry out if the opcode has .cc.
template <typename T>
void emitWithCarry(Emitter &emitter, const Value &a, const Value &b) {
  constexpr Handlers kSum = handlersOf([](T x, T y, bool in) { return T(x + y + in); });
  constexpr Handlers kDifference = handlersOf([](T x, T y, bool in) { return T(x - y - in); });
  constexpr Handlers kBorrow = handlersOf([](T x, T y, bool in) { return in ? x <= y : x < y; });
  constexpr Handlers kCarry =
      handlersOf([](T x, T y, bool in) { return in ? T(~x) <= y : T(~x) < y; });
  bool subtracts = emitter.has("sub") || emitter.has("subc");
  bool takesCarry = emitter.has("addc") || emitter.has("subc") || emitter.has("madc");
  Values sources = {a, b, takesCarry ? emitter.carry() : Value::constant(0, kPredicate)};
  Value result = emitter.temporary(kTypeOf<T>);
  emitter.emit(subtracts ? kDifference : kSum, {result}, sources);
  if (emitter.has("cc"))
    emitter.emit(subtracts ? kBorrow : kCarry, {emitter.carry()}, sources);
  emitMove(emitter, emitter.result(0, kTypeOf<T>), result);
}

template <typename T>
void addExtendedPrecision(Forms &forms) {
  std::string types = fmt::format("s{0}|u{0}", 8 * sizeof(T));
  forms.add("add|addc|sub|subc.cc?." + types, [](Emitter &emitter) {
    emitter.expectOperands(3);
    emitWithCarry<T>(emitter, emitter.source(1, kTypeOf<T>), emitter.source(2, kTypeOf<T>));
  });
  forms.add("mad|madc.lo|hi.cc?." + types, [](Emitter &emitter) {
    using Signed = std::make_signed_t<T>;
    emitter.expectOperands(4);
    Handlers multiply = handlersOf([](T a, T b) { return T(a * b); });
    if (emitter.has("hi"))
      multiply = emitter.type().kind == Type::Signed
                     ? handlersOf([](Signed a, Signed b) { return highProduct(a, b); })
                     : handlersOf([](T a, T b) { return highProduct(a, b); });
    Value product = emitter.temporary(kTypeOf<T>);
    emitter.emit(multiply, {product},
                 {emitter.source(1, kTypeOf<T>), emitter.source(2, kTypeOf<T>)});
    emitWithCarry<T>(emitter, product, emitter.source(3, kTypeOf<T>));
  });
}

MPK_INLINE S32 saturate(S64 value) { return S32(std::clamp<S64>(value, INT32_MIN, INT32_MAX)); }

} // namespace

void addIntegerForms(Forms &forms) {
  addSignless<U16>(forms);
  addSignless<U32>(forms);
  addSignless<U64>(forms);
  addSignAware<U16>(forms);
  addSignAware<U32>(forms);
  addSignAware<U64>(forms);
  addSignAware<S16>(forms);
  addSignAware<S32>(forms);
  addSignAware<S64>(forms);
  add24Bit<U32>(forms);
  add24Bit<S32>(forms);
  addDotProduct<U8, U8>(forms, "u32.u32");
  addDotProduct<U8, S8>(forms, "u32.s32");
  addDotProduct<S8, U8>(forms, "s32.u32");
  addDotProduct<S8, S8>(forms, "s32.s32");
  forms.add("add.sat.s32", lanewise([](S32 a, S32 b) { return saturate(S64(a) + b); }));
  forms.add("sub.sat.s32", lanewise([](S32 a, S32 b) { return saturate(S64(a) - b); }));
  addExtendedPrecision<U32>(forms);
  addExtendedPrecision<U64>(forms);
}

} // namespace mpk::vgpu
