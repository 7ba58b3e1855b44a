#include "runtime/vgpu/instructions/Lanewise.h"

namespace mpk::vgpu {
namespace {

template <typename T>
constexpr U32 kBits = 8 * sizeof(T);

template <typename T>
MPK_INLINE T shiftLeft(T value, U32 count) {
  return count < kBits<T> ? T(value << count) : 0;
}

template <typename T>
MPK_INLINE T shiftRight(T value, U32 count) {
  if (count < kBits<T>)
    return T(value >> count);
  return std::is_signed_v<T> ? T(value >> (kBits<T> - 1)) : 0;
}

template <typename T>
MPK_INLINE T lowOnes(U32 count) {
  return ~shiftLeft(~T(0), count);
}

template <typename T>
MPK_INLINE T extractField(T value, U32 position, U32 length) {
  if (length == 0)
    return 0;
  U32 excess = length < kBits<T> ? kBits<T> - length : 0;
  return T(std::make_unsigned_t<T>(shiftRight(value, position)) << excess) >> excess;
}

/// Zeros above the highest bit that differs from the sign.
template <typename T>
MPK_INLINE U32 leadingSignBits(T value) {
  return std::countl_zero(std::make_unsigned_t<T>(std::cmp_less(value, 0) ? ~value : value));
}

template <typename Operation>
const Op *combinePredicates(Warp &warp, const Op *op, Mask lanes) {
  Mask value = Operation()(warp.predicate(op->operands[1]), warp.predicate(op->operands[2]));
  warp.setPredicate(op->operands[0], value, lanes);
  return op + 1;
}

template <typename Operation>
void addLogic(Forms &forms, const std::string &name) {
  static constexpr std::array kTwoPredicates = {kPredicate, kPredicate};
  forms.add(name + ".pred", plainDecoder(combinePredicates<Operation>, kPredicate, kTwoPredicates));
  forms.add(name + ".b16", lanewise([](U16 a, U16 b) { return U16(Operation()(a, b)); }));
  forms.add(name + ".b32", lanewise([](U32 a, U32 b) { return Operation()(a, b); }));
  forms.add(name + ".b64", lanewise([](Halves a, Halves b) {
              return Halves{Operation()(a.low, b.low), Operation()(a.high, b.high)};
            }));
}

template <typename T>
void addShifts(Forms &forms) {
  using Signed = std::make_signed_t<T>;
  std::string bits = std::to_string(kBits<T>);
  forms.add("not.b" + bits, lanewise([](T a) { return T(~a); }));
  forms.add("cnot.b" + bits, lanewise([](T a) { return T(a == 0); }));
  forms.add("shl.b" + bits, lanewise([](T a, U32 b) { return shiftLeft(a, b); }));
  forms.add("shr.b" + bits + "|u" + bits, lanewise([](T a, U32 b) { return shiftRight(a, b); }));
  forms.add("shr.s" + bits, lanewise([](Signed a, U32 b) { return shiftRight(a, b); }));
}

template <typename T>
void addFields(Forms &forms) {
  std::string type = typeName<T>();
  forms.add("bfe." + type, lanewise([](T a, U32 position, U32 length) {
              return extractField(a, position & 0xff, length & 0xff);
            }));
  forms.add("bfind." + type, lanewise([](T a) { return kBits<T> - 1 - leadingSignBits(a); }));
  forms.add("bfind.shiftamt." + type, lanewise([](T a) {
              return leadingSignBits(a) == kBits<T> ? ~U32(0) : leadingSignBits(a);
            }));
  if constexpr (std::is_unsigned_v<T>) {
    std::string bits = fmt::format("b{}", kBits<T>);
    forms.add("popc." + bits, lanewise([](T a) { return U32(std::popcount(a)); }));
    forms.add("clz." + bits, lanewise([](T a) { return U32(std::countl_zero(a)); }));
    forms.add("brev." + bits,
              lanewise([](T a) { return T(__builtin_bitreverse64(a) >> (64 - kBits<T>)); }));
    forms.add("bfi." + bits, lanewise([](T field, T base, U32 position, U32 length) {
                T mask = shiftLeft(lowOnes<T>(length & 0xff), position & 0xff);
                return T((base & ~mask) | (shiftLeft(field, position & 0xff) & mask));
              }));
  }
}

template <bool Clamps>
MPK_INLINE U32 amount(U32 count) {
  if constexpr (Clamps)
    return count < 32 ? count : 32;
  return count & 31;
}

template <bool Clamps>
void addClampingOrWrapping(Forms &forms, const std::string &mode) {
  forms.add("shf.l." + mode + ".b32", lanewise([](U32 low, U32 high, U32 count) {
              return U32((U64(high) << 32 | low) << amount<Clamps>(count) >> 32);
            }));
  forms.add("shf.r." + mode + ".b32", lanewise([](U32 low, U32 high, U32 count) {
              return U32((U64(high) << 32 | low) >> amount<Clamps>(count));
            }));
  forms.add("bmsk." + mode + ".b32", lanewise([](U32 position, U32 width) {
              return shiftLeft(lowOnes<U32>(amount<Clamps>(width)), amount<Clamps>(position));
            }));
  forms.add("szext." + mode + ".u32",
            lanewise([](U32 a, U32 width) { return extractField(a, 0, amount<Clamps>(width)); }));
  forms.add("szext." + mode + ".s32",
            lanewise([](S32 a, U32 width) { return extractField(a, 0, amount<Clamps>(width)); }));
}

MPK_INLINE U32 permuteBytes(U32 a, U32 b, U32 selectors) {
  U32 result = 0;
#pragma unroll
  for (int place = 0; place < 4; ++place) {
    U32 selector = selectors >> 4 * place;
    U32 byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * place;
  }
  return result;
}

MPK_INLINE U32 lookUp(U32 a, U32 b, U32 c, U32 table) {
  U32 result = 0;
#pragma unroll
  for (int entry = 0; entry < 8; ++entry)
    result |=
        -(table >> entry & 1) & (entry & 4 ? a : ~a) & (entry & 2 ? b : ~b) & (entry & 1 ? c : ~c);
  return result;
}

} // namespace

void addBitForms(Forms &forms) {
  addLogic<std::bit_and<>>(forms, "and");
  addLogic<std::bit_or<>>(forms, "or");
  addLogic<std::bit_xor<>>(forms, "xor");
  forms.add("not.pred", [](Emitter &emitter) {
    emitter.expectOperands(2);
    emitMove(emitter, emitter.result(0, kPredicate), !emitter.source(1, kPredicate));
  });
  addShifts<U16>(forms);
  addShifts<U32>(forms);
  addShifts<U64>(forms);
  addFields<U32>(forms);
  addFields<U64>(forms);
  addFields<S32>(forms);
  addFields<S64>(forms);
  addClampingOrWrapping<true>(forms, "clamp");
  addClampingOrWrapping<false>(forms, "wrap");
  forms.add("prmt.b32", lanewise([](U32 a, U32 b, U32 c) { return permuteBytes(a, b, c); }));
  forms.add("lop3.b32",
            lanewise([](U32 a, U32 b, U32 c, U32 table) { return lookUp(a, b, c, table); }));
}

} // namespace mpk::vgpu
