// The row type of weights as they are stored. Every codec's row type has these public members.

#ifndef MPK_RUNTIME_DEVICE_CODECS_DENSEROW_CUH
#define MPK_RUNTIME_DEVICE_CODECS_DENSEROW_CUH

#include "runtime/device/Fragments.cuh"
#include "runtime/device/codecs/RowLayout.h"

namespace mpk::device {

/// One lane's 16 bytes of operands from one weight row, and what their sum must be multiplied by.
struct Decoded {
  Words<4> operands;
  float scale;

  // For codes.

  MPK_DEVICE float operator[](U32 i) const { return Vector<BF16, 8>{operands}[i] * scale; }

  /// The scale is split into two terms, so that its own rounding adds next to nothing.
  MPK_DEVICE Words<4> scaledAsBf16() const {
    U32 high = BF16::pack(scale, scale);
    float rest = scale - BF16::unpack(high, 1);
    U32 low = BF16::pack(rest, rest);
    Words<4> scaled;
#pragma unroll
    for (U32 i = 0; i < 4; ++i)
      scaled.word[i] =
          ptx::fmaBf16Pair(operands.word[i], high, ptx::fmaBf16Pair(operands.word[i], low, 0));
    return scaled;
  }
};

/// A lane's 32 bytes of shared memory, where a prompt's weights wait to be converted.
struct TwoPieces {
  Words<4> *piece[2];
};

/// One lane's share of one k-step of a weight row, from memory to `mma`'s operands.
template <typename Weight, typename Operand, U32 Depth>
struct DenseRow {
  static MPK_DEVICE constexpr RowLayout layout() {
    return denseRowLayout(Weight::kBytes, Operand::kBytes);
  }

  /// Whether the matrix may be the caller's, with strides of its own. Then there is gather().
  static constexpr bool kCanBorrow = true;
  /// Whether a row's whole sum must be multiplied by rowScale().
  static constexpr bool kHasRowScale = false;
  /// Whether Decoded::scale counts.
  static constexpr bool kHasGroupScales = false;
  /// Weights of 16 bits are exact as operands.
  static constexpr bool kNeedsRounding = kSame<Weight, F32>;
  /// How far the address that request() takes moves for each column.
  static constexpr U32 kColumnBytes = Weight::kBytes;
  static constexpr U32 kLaneDepth = layout().stepDepth / 4;

  /// Starts loading the columns from `depth` on. Without `wanted` it keeps stale values.
  template <bool MayBePastEnd>
  MPK_DEVICE void request(bool wanted, U64 address, U32 depth) {
    constexpr U32 kTail = Depth % kLaneDepth;
    if constexpr (Depth % layout().stepDepth != 0)
      loaded = {};
    ptx::streamIf(wanted && (!MayBePastEnd || depth + kLaneDepth <= Depth), loaded.bits, address);
    if constexpr (kTail != 0) {
      if (wanted && depth + kTail == Depth)
        loaded = Loaded::template loadTail<kTail>(address);
      ptx::syncWarp();
    }
  }

  /// The same, for columns that lie `stride` bytes apart.
  MPK_DEVICE void gather(bool wanted, U64 address, U32 stride, U32 depth) {
    loaded = Loaded::gather(address, stride, wanted ? int(Depth - depth) : 0);
    ptx::syncWarp();
  }

  /// From a slot of the ring, whose k-steps `step` counts.
  MPK_DEVICE void read(const char *row, U32 step, U32 lane) {
    loaded = *reinterpret_cast<const Loaded *>(row + layout().dataOf(step) +
                                               inQuad(lane) * U32(sizeof(Loaded)));
  }

  /// What read() and then decode() give.
  static MPK_DEVICE Decoded readDecoded(const char *row, U32 step, U32 index, U32 lane) {
    DenseRow whole;
    whole.read(row, step, lane);
    return whole.decode(index, lane);
  }

  /// Keeps a loop's conversions inside it, since their results would take too many registers.
  MPK_DEVICE void renew() {
    if constexpr (kNeedsRounding || !kSame<Weight, Operand>)
      ptx::disguise(loaded.bits);
  }

  /// It is called for each 16 bytes of operands that the lane's columns make, in order.
  MPK_DEVICE Decoded decode(U32 /*index*/, U32 /*lane*/) const {
    Decoded result = {};
#pragma unroll
    for (U32 i = 0; i < 4; ++i) {
      if constexpr (kSame<Weight, Operand>)
        result.operands.word[i] = loaded.bits.word[i];
      else
        result.operands.word[i] = ptx::asBits(loaded[i]);
    }
    return result;
  }

  /// An *octet* is eight consecutive weights. This starts copying a lane's octet of each of `Count`
  /// runs of 32 columns, from `column` on. The stride counts only with `IsStrided`.
  template <U32 Count, bool IsStrided>
  static MPK_DEVICE void copyOctets(TwoPieces to, U64 row, U32 stride, U32 column, U32 lane) {
    constexpr U32 kPieceDepth = 16 / Weight::kBytes;
#pragma unroll
    for (U32 i = 0; i < 8 * Count / kPieceDepth; ++i) {
      U32 first = column + 8 * inQuad(lane) + i * (Count == 1 ? kPieceDepth : 32);
      if constexpr (IsStrided)
        *to.piece[i] = Vector<Weight, kPieceDepth>::gather(row + U64(first) * stride, stride,
                                                           int(Depth - first))
                           .bits;
      else
        ptx::copyAsync(to.piece[i], row + (first < Depth ? first * Weight::kBytes : 0),
                       smaller(Depth - smaller(first, Depth), kPieceDepth) * Weight::kBytes);
    }
  }

  /// One of those that copyOctets() has brought.
  template <U32 Count>
  static MPK_DEVICE Vector<Weight, 8> readOctet(TwoPieces from, U32 index) {
    Vector<Weight, 8> octet;
#pragma unroll
    for (U32 word = 0; word < octet.kWords; ++word)
      octet.bits.word[word] = from.piece[index + word / 4]->word[word % 4];
    return octet;
  }

private:
  using Loaded = Vector<Weight, kLaneDepth>;
  Loaded loaded;
};

} // namespace mpk::device

#endif
