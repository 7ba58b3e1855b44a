// The row type of int4, int8 and fp8 codes with float32 scales. Each kind of code gives two at a
// time as bf16, which holds every code and every difference from a zero point exactly. Scales are
// applied to the sums.

#ifndef MPK_RUNTIME_DEVICE_CODECS_SCALEDROW_CUH
#define MPK_RUNTIME_DEVICE_CODECS_SCALEDROW_CUH

#include "runtime/device/codecs/DenseRow.cuh"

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

/// A lane's 16 bytes of a k-step hold eight of every 32 columns. A zero point is stored in the low
/// 4 or 8 bits of its scale. Addresses are those of whole rows.
template <typename Code, U32 ScaleDepth, bool HasZeros, U32 Depth>
struct ScaledRow {
  static MPK_DEVICE constexpr RowLayout layout() {
    return scaledRowLayout(Code::kBits, ScaleDepth);
  }

  static constexpr bool kCanBorrow = false;
  static constexpr bool kHasRowScale = ScaleDepth == 0;
  static constexpr bool kHasGroupScales = !kHasRowScale;
  static constexpr bool kNeedsRounding = false;
  static constexpr U32 kColumnBytes = 0;
  static constexpr U32 kLaneDepth = layout().stepDepth / 4;

  static MPK_DEVICE float rowScale(U64 row) {
    return loadElement<F32>(row + layout().streamBytes(Depth), 0);
  }

  template <bool MayBePastEnd>
  MPK_DEVICE void request(bool wanted, U64 row, U32 depth) {
    U32 step = depth / layout().stepDepth;
    U32 place = inQuad(depth / kLaneDepth);
    wanted = wanted && (!MayBePastEnd || step * layout().stepDepth < Depth);
    ptx::streamIf(wanted, codes, row + (layout().dataOf(step) + place * 16));
    if constexpr (kHasGroupScales)
      ptx::loadConstantIf(wanted, scale, row + scaleOffset(step, place));
  }

  MPK_DEVICE void read(const char *row, U32 step, U32 lane) {
    codes = *reinterpret_cast<const Words<4> *>(row + layout().dataOf(step) + inQuad(lane) * 16);
    if constexpr (kHasGroupScales)
      scale = *reinterpret_cast<const U32 *>(row + scaleOffset(step, inQuad(lane)));
  }

  /// What read() and then decode() give for one index.
  static MPK_DEVICE Decoded readDecoded(const char *row, U32 step, U32 index, U32 lane) {
    auto codes = *reinterpret_cast<const Words<kWordsTaken> *>(
        row + layout().dataOf(step) + inQuad(lane) * 16 + index * 4 * kWordsTaken);
    U32 scale = 0;
    if constexpr (kHasGroupScales)
      scale =
          *reinterpret_cast<const U32 *>(row + scaleOffset(step, index * kScales / kPairsPerWord));
    return decodedOf(codes.word, scale);
  }

  MPK_DEVICE void renew() { ptx::disguise(codes); }

  /// Each call moves the next codes to the front.
  MPK_DEVICE Decoded decode(U32 index, U32 lane) {
    U32 word = scale;
    if constexpr (kScales > 1)
      word = valueInQuad(word, lane, index * kScales / kPairsPerWord);
    Decoded result = decodedOf(codes.word, word);
#pragma unroll
    for (U32 i = kWordsTaken; i < 4; ++i)
      codes.word[i - kWordsTaken] = codes.word[i];
    return result;
  }

  /// The codes go to the first piece, and their scales to the second.
  template <U32 Count, bool IsStrided>
  static MPK_DEVICE void copyOctets(TwoPieces to, U64 row, U32 /*stride*/, U32 column, U32 lane) {
    U32 step = column / layout().stepDepth;
    U32 index = column % layout().stepDepth / 32;
    U64 codes = row + (layout().dataOf(step) + inQuad(lane) * 16 + index * 4 * kWordsTaken);
    if constexpr (Count * kWordsTaken == 4)
      ptx::copyAsync(to.piece[0], codes);
    else
      ptx::copyConstantAsync<4 * Count * kWordsTaken>(to.piece[0], codes);
    ptx::copyConstantAsync<4 * scalesOfOctets(Count)>(
        to.piece[1], row + (kHasRowScale ? layout().streamBytes(Depth)
                                         : scaleOffset(step, index * kScales / kPairsPerWord)));
  }

  template <U32 Count>
  static MPK_DEVICE Decoded readOctet(TwoPieces from, U32 index) {
    auto codes = *reinterpret_cast<const Words<Count * kWordsTaken> *>(from.piece[0]);
    auto scales = *reinterpret_cast<const Words<scalesOfOctets(Count)> *>(from.piece[1]);
    return decodedOf(&codes.word[index * kWordsTaken], scales.word[index % scalesOfOctets(Count)]);
  }

private:
  static constexpr U32 kScales = layout().scaleBytes / 4;
  static constexpr U32 kZeroMask = HasZeros ? (1U << Code::kBits) - 1 : 0;
  static constexpr U32 kPairsPerWord = 16 / Code::kBits;
  /// For eight columns.
  static constexpr U32 kWordsTaken = 4 / kPairsPerWord;

  static MPK_DEVICE constexpr U32 scalesOfOctets(U32 count) { return ScaleDepth == 32 ? count : 1; }

  static MPK_DEVICE U32 pairOf(const U32 *words, U32 index, U32 scaleBits) {
    U32 addend = Code::addendFor(HasZeros ? scaleBits & kZeroMask : 1U << (Code::kBits - 1));
    return Code::template pair<HasZeros>(words[index / kPairsPerWord], index % kPairsPerWord,
                                         addend);
  }

  static MPK_DEVICE Decoded decodedOf(const U32 *words, U32 scaleBits) {
    Decoded result = {{}, ptx::asFloat(scaleBits & ~kZeroMask)};
#pragma unroll
    for (U32 i = 0; i < 4; ++i)
      result.operands.word[i] = pairOf(words, i, scaleBits);
    return result;
  }

  static MPK_DEVICE U32 scaleOffset(U32 step, U32 place) {
    return layout().scalesOf(step) + place % larger(kScales, 1) * 4;
  }

  Words<4> codes;
  /// Where a k-step has several, the lanes of a quad hold one each.
  U32 scale;
};

} // namespace mpk::device

#endif
