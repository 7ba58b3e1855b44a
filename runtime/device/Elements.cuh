// Element types, as tags that know how their values are stored and multiplied.

#ifndef MPK_RUNTIME_DEVICE_ELEMENTS_CUH
#define MPK_RUNTIME_DEVICE_ELEMENTS_CUH

#include "runtime/device/Math.cuh"

namespace mpk::device {

struct BF16 {
  static constexpr U32 kBytes = 2;
  static MPK_DEVICE U32 pack(float low, float high) { return ptx::packBf16(low, high); }
  static MPK_DEVICE float unpack(U32 word, U32 half) {
    return ptx::asFloat(half ? word & 0xffff0000U : word << 16);
  }
  static MPK_DEVICE void mma(float (&sum)[4], const Words<4> &a, const Words<2> &b) {
    ptx::mmaBf16(sum, a, b);
  }
};

struct F16 {
  static constexpr U32 kBytes = 2;
  /// An overflow must reach the logits. An infinity would not get past a softmax or a soft cap.
  static MPK_DEVICE U32 pack(float low, float high) { return ptx::packF16OrNan(low, high); }
  static MPK_DEVICE float unpack(U32 word, U32 half) {
    return ptx::widenF16(static_cast<unsigned short>(half ? word >> 16 : word));
  }
  static MPK_DEVICE void mma(float (&sum)[4], const Words<4> &a, const Words<2> &b) {
    ptx::mmaF16(sum, a, b);
  }
};

/// Multiplied as TF32.
struct F32 {
  static constexpr U32 kBytes = 4;
  static MPK_DEVICE float unpack(U32 word, U32 /*half*/) { return ptx::asFloat(word); }
  static MPK_DEVICE void mma(float (&sum)[4], const Words<4> &a, const Words<2> &b) {
    ptx::mmaTf32(sum, a, b);
  }
};

/// A norm's weight that is stored less 1.
template <typename T>
struct OnePlus {
  static constexpr U32 kBytes = T::kBytes;
  static MPK_DEVICE float unpack(U32 word, U32 half) { return 1.0F + T::unpack(word, half); }
};

/// The element type of an operand that a task does not have.
struct Absent {
  static constexpr U32 kBytes = 0;
};

template <typename T>
constexpr bool kPresent = T::kBytes != 0;
template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

template <bool Condition, typename A, typename B>
struct Either {
  using Type = A;
};
template <typename A, typename B>
struct Either<false, A, B> {
  using Type = B;
};

/// The bits that store `value` as a T, in the low end of a word.
template <typename T>
MPK_DEVICE U32 encode(float value) {
  if constexpr (T::kBytes == 2)
    return T::pack(value, 0);
  else
    return ptx::asBits(value);
}

template <typename T>
MPK_DEVICE U32 loadBits(U64 base, U32 index) {
  U64 address = base + U64(index) * T::kBytes;
  return T::kBytes == 2 ? ptx::loadHalfWord(address) : ptx::loadWord(address);
}

template <typename T>
MPK_DEVICE float loadElement(U64 base, U32 index) {
  return T::unpack(loadBits<T>(base, index), 0);
}

template <typename T>
MPK_DEVICE void storeElement(U64 base, U32 index, float value) {
  U64 address = base + U64(index) * T::kBytes;
  if constexpr (T::kBytes == 2)
    ptx::storeHalfWord(address, encode<T>(value));
  else
    ptx::storeWord(address, encode<T>(value));
}

/// `index` is even, and `base` a multiple of 8 bytes.
template <typename T>
MPK_DEVICE void storeTwoElements(U64 base, U32 index, float first, float second) {
  U64 address = base + U64(index) * T::kBytes;
  if constexpr (T::kBytes == 2)
    ptx::storeWord(address, T::pack(first, second));
  else
    ptx::storePair(address, ptx::asBits(first), ptx::asBits(second));
}

/// Consecutive elements of a row, as they lie in memory.
template <typename T, U32 Count>
struct Vector {
  static constexpr U32 kPerWord = 4 / T::kBytes;
  static constexpr U32 kWords = Count / kPerWord;

  Words<kWords> bits;

  MPK_DEVICE float operator[](U32 i) const {
    return T::unpack(bits.word[i / kPerWord], i % kPerWord);
  }

  /// Rounds to what `mma` takes, and leaves in `values` what the rounding lost.
  static MPK_DEVICE Vector takeTerm(float (&values)[Count]) {
    Vector term;
#pragma unroll
    for (U32 i = 0; i < kWords; ++i) {
      if constexpr (T::kBytes == 2)
        term.bits.word[i] = T::pack(values[2 * i], values[2 * i + 1]);
      else
        term.bits.word[i] = ptx::roundToTf32(values[i]);
    }
#pragma unroll
    for (U32 i = 0; i < Count; ++i)
      values[i] -= term[i];
    return term;
  }

  /// The first `Length` elements at `address`, then zeros. Nothing past them is read.
  template <U32 Length>
  static MPK_DEVICE Vector loadTail(U64 address) {
    Vector tail = {};
#pragma unroll
    for (U32 i = 0; i < Length; ++i)
      tail.bits.word[i / kPerWord] |= loadBits<T>(address, i) << (i % kPerWord * 16);
    return tail;
  }

  static MPK_DEVICE Vector load(U64 address) {
    static_assert(kWords % 4 == 0, "loads are 16 bytes each");
    Vector vector;
#pragma unroll
    for (U32 i = 0; i < kWords; i += 4) {
      Words<4> quad = ptx::loadQuad(address + 4 * i);
#pragma unroll
      for (U32 j = 0; j < 4; ++j)
        vector.bits.word[i + j] = quad.word[j];
    }
    return vector;
  }

  MPK_DEVICE void store(U64 address) const {
    static_assert(kWords % 4 == 0, "stores are 16 bytes each");
#pragma unroll
    for (U32 i = 0; i < kWords; i += 4)
      ptx::storeQuad(address + 4 * i, &bits.word[i]);
  }

  /// Up to Count elements that lie `stride` bytes apart, then zeros.
  static MPK_DEVICE Vector gather(U64 address, U32 stride, int length) {
    Vector vector = {};
#pragma unroll
    for (U32 i = 0; i < Count; ++i)
      if (int(i) < length)
        vector.bits.word[i / kPerWord] |= loadBits<T>(address + U64(i) * stride, 0)
                                          << (i % kPerWord * 16);
    return vector;
  }

  /// The elements of `row` at the first `length` of `indices`, then zeros.
  static MPK_DEVICE Vector pick(U64 row, const Words<Count> &indices, int length) {
    Vector vector = {};
#pragma unroll
    for (U32 i = 0; i < Count; ++i)
      if (int(i) < length)
        vector.bits.word[i / kPerWord] |= loadBits<T>(row, indices.word[i]) << (i % kPerWord * 16);
    return vector;
  }

  /// Elements from `first` on of a row of `Width`, with zeros past its end.
  template <U32 Width>
  static MPK_DEVICE Vector loadWithin(U64 row, U32 first) {
    U64 address = row + first * T::kBytes;
    if (first + Count <= Width)
      return load(address);
    if constexpr (Width % Count != 0)
      if (first < Width)
        return loadTail<Width % Count>(address);
    return {};
  }

  /// The same for a store.
  template <U32 Width>
  MPK_DEVICE void storeWithin(U64 row, U32 first) const {
    if (first + Count <= Width)
      return store(row + first * T::kBytes);
    if constexpr (Width % Count != 0)
      if (first < Width)
#pragma unroll
        for (U32 i = 0; i < Width % Count; ++i)
          storeElement<T>(row, first + i, (*this)[i]);
  }
};

template <U32 Count>
struct Vector<Absent, Count> {};

} // namespace mpk::device

#endif
