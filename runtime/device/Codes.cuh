// The element types of quantised matrices. Each gives two codes at a time as bf16, which holds
// every code and every difference from a zero point exactly. Scales are applied to the sums.

#ifndef MPK_RUNTIME_DEVICE_CODES_CUH
#define MPK_RUNTIME_DEVICE_CODES_CUH

#include "runtime/device/Math.cuh"

namespace mpk::device {

constexpr U32 kBothHalves = 0x10001;
constexpr U32 kTwoOnes = 0x3f80 * kBothHalves;
/// In bf16, the seven bits below these count from 128 in ones.
constexpr U32 kTwice128 = 0x4300 * kBothHalves;
constexpr U32 kBothSigns = 0x8000 * kBothHalves;

/// Pair i of a word is its nibbles i and i + 4.
struct Int4 {
  static constexpr U32 kBits = 4;

  static MPK_DEVICE U32 addendFor(U32 zero) {
    return zero * kBothHalves + (kTwice128 | kBothSigns);
  }

  template <bool HasZeros>
  static MPK_DEVICE U32 pair(U32 word, U32 index, U32 addend) {
    return ptx::fmaBf16Pair(ptx::maskAndSet(word >> 4 * index, 0xf * kBothHalves, kTwice128),
                            kTwoOnes, addend);
  }
};

/// Pair i of a word is its bytes i and i + 2, each less 128 and in two's complement.
struct Int8 {
  static constexpr U32 kBits = 8;

  static MPK_DEVICE U32 addendFor(U32 zero) {
    float addend = 128 - float(zero);
    return ptx::packBf16(addend, addend);
  }

  /// The eighth bit lands in the exponent of what is subtracted, and so takes off another 128.
  template <bool HasZeros>
  static MPK_DEVICE U32 pair(U32 word, U32 index, U32 addend) {
    U32 bytes = word >> 8 * index;
    U32 value =
        ptx::fmaBf16Pair(ptx::maskAndSet(bytes, 0x7f * kBothHalves, kTwice128), kTwoOnes,
                         ptx::maskAndSet(bytes, 0x80 * kBothHalves, kTwice128 | kBothSigns));
    return HasZeros ? ptx::fmaBf16Pair(value, kTwoOnes, addend) : value;
  }
};

/// E4M3, in pairs as Int8.
struct Fp8 {
  static constexpr U32 kBits = 8;

  static MPK_DEVICE U32 addendFor(U32 /*zero*/) { return kBothSigns; }

  /// With its fields in bf16's places, a code is 2^120 times too small, subnormal or not.
  template <bool HasZeros>
  static MPK_DEVICE U32 pair(U32 word, U32 index, U32 addend) {
    U32 magnitudes = (index == 0 ? word << 4 : word >> 4) & 0x7f0 * kBothHalves;
    U32 small = ptx::maskAndSet(index == 0 ? word << 8 : word, kBothSigns, magnitudes);
    return ptx::fmaBf16Pair(small, (127 + 120) * 0x80 * kBothHalves, addend);
  }
};

} // namespace mpk::device

#endif
