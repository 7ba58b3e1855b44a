// How the product task gives float32 factors to tensor cores. A *word* holds kDepths elements of
// one line of a factor, and each has kTerms words. Eight words along the depth make one step of
// `mma`.

#ifndef MPK_RUNTIME_DEVICE_TASKS_PRODUCTTERMS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_PRODUCTTERMS_CUH

#include "runtime/device/Fragments.cuh"

namespace mpk::device {

/// Each factor keeps 11 of its 24 bits.
struct RoundedToTf32 {
  using Operand = F32;
  static constexpr U32 kDepths = 1;
  static constexpr U32 kTerms = 1;

  static MPK_DEVICE void split(const float (&values)[kDepths], U32 (&terms)[kTerms]) {
    // The least float32, a common mask, would round to an infinity.
    constexpr float kLargest = 0x1.ffcp127F;
    float value = values[0];
    float clamped = ptx::max(-ptx::max(-value, -kLargest), -kLargest);
    terms[0] = ptx::roundToTf32(isFinite(ptx::asBits(value)) ? clamped : value);
  }

  /// For one column of fragments.
  template <U32 Rows>
  static MPK_DEVICE void accumulate(Accumulator (&sums)[Rows],
                                    const FragmentA<Operand> (&a)[Rows][kTerms],
                                    const FragmentB<Operand> (&b)[kTerms]) {
#pragma unroll
    for (U32 row = 0; row < Rows; ++row)
      mma(sums[row], a[row][0], b[0]);
  }
};

/// Three bf16 terms hold all 24 bits of a factor. Of their nine products, the three least are below
/// float32's own rounding, and are zero wherever the factors' product is a float32. Two TF32 terms
/// would take as long, and lose a bit of each factor.
struct SplitIntoBf16 {
  using Operand = BF16;
  static constexpr U32 kDepths = 2;
  static constexpr U32 kTerms = 3;

  static MPK_DEVICE void split(const float (&values)[kDepths], U32 (&terms)[kTerms]) {
    terms[0] = ptx::packBf16Truncating(values[0], values[1]);
    float rest[] = {values[0] - BF16::unpack(terms[0], 0), values[1] - BF16::unpack(terms[0], 1)};
    terms[1] = Vector<BF16, 2>::takeTerm(rest).bits.word[0];
    terms[2] = BF16::pack(rest[0], rest[1]);
  }

  /// Tensor cores round their sums towards zero, which over a long depth adds up. So each step
  /// starts from zero, with the least terms, and joins `sum` by an ordinary addition.
  template <U32 Rows>
  static MPK_DEVICE void accumulate(Accumulator (&sums)[Rows],
                                    const FragmentA<Operand> (&a)[Rows][kTerms],
                                    const FragmentB<Operand> (&b)[kTerms]) {
    constexpr float kLeast = -0x1.fffffep127F;
    Accumulator step[Rows] = {};
    auto add = [&](U32 left, U32 right) {
#pragma unroll
      for (U32 row = 0; row < Rows; ++row)
        mma(step[row], a[row][left], b[right]);
    };
    add(2, 0);
    add(0, 2);
    add(1, 1);
    add(1, 0);
    add(0, 1);
    // An infinity's lower terms are NaN. This drops it, and leaves the result to the high terms.
#pragma unroll
    for (U32 i = 0; i < 4 * Rows; ++i)
      step[i / 4].value[i % 4] = ptx::max(step[i / 4].value[i % 4], kLeast);
    add(0, 0);
#pragma unroll
    for (U32 row = 0; row < Rows; ++row)
      sums[row].add(step[row]);
  }
};

} // namespace mpk::device

#endif
