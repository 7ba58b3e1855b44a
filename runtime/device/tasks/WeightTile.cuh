// A tile of weights in registers, whatever its codec. Linear and experts multiply by it.

#ifndef MPK_RUNTIME_DEVICE_TASKS_WEIGHTTILE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_WEIGHTTILE_CUH

#include "runtime/device/codecs/ScaledRow.cuh"

namespace mpk::device {

/// Two A fragments of decoded weights, which meet 16 bytes of activations in each lane.
template <typename Config>
struct WeightFragments {
  using Operand = typename Config::Operand;
  static constexpr U32 kDepth = 2 * kMmaDepth<Operand>;
  using Activations = Vector<Operand, kDepth / 4>;

  Decoded upper;
  Decoded lower;

  /// `termOf(i)` gives this lane's Activations of term i.
  template <typename TermOf>
  MPK_DEVICE void multiply(Accumulator &sum, TermOf termOf) const {
    if constexpr (Config::Row::kHasGroupScales) {
      Accumulator unscaled = {};
      accumulate(unscaled, termOf);
      sum.addScaled(unscaled, upper.scale, lower.scale);
    } else {
      accumulate(sum, termOf);
    }
  }

  /// The same sums as multiply() gives, for several tiles of rows with one term each. Each A
  /// fragment is put together only once.
  template <U32 Count>
  MPK_DEVICE void multiplyEach(Accumulator *sums, const Activations (&activations)[Count]) const {
    static_assert(Config::kTerms == 1 && !Config::Row::kNeedsRounding);
    if constexpr (Config::Row::kHasGroupScales) {
#pragma unroll
      for (U32 i = 0; i < Count; ++i)
        multiply(sums[i], [&](U32 /*term*/) { return activations[i]; });
    } else {
#pragma unroll
      for (U32 which = 0; which < 2; ++which) {
        auto a = FragmentA<Operand>::ofVectors(upper.operands, lower.operands, which);
#pragma unroll
        for (U32 i = 0; i < Count; ++i)
          mma(sums[i], a, FragmentB<Operand>::ofVector(activations[i].bits, which));
      }
    }
  }

private:
  /// Float32 weights are rounded, or split if the activations are.
  template <typename TermOf>
  MPK_DEVICE void accumulate(Accumulator &sum, TermOf termOf) const {
#pragma unroll
    for (U32 term = 0; term < Config::kTerms; ++term) {
      Activations activations = termOf(term);
#pragma unroll
      for (U32 which = 0; which < 2; ++which) {
        auto a = FragmentA<Operand>::ofVectors(upper.operands, lower.operands, which);
        auto b = FragmentB<Operand>::ofVector(activations.bits, which);
        if constexpr (Config::Row::kNeedsRounding) {
          Tf32Terms<FragmentA<Operand>> split(a);
          if (Config::kTerms > 1 && term == 0)
            mma(sum, split.low, b);
          a = split.high;
        }
        mma(sum, a, b);
      }
    }
  }
};

/// One k-step of a tile, as its codec loaded it. Half 0 is its upper eight rows and half 1 its
/// lower eight. In a gated tile those are the gate's and the up projection's rows for the same
/// eight output columns.
template <typename Config, bool IsGated>
struct WeightTile {
  using Row = typename Config::Row;
  using Fragments = WeightFragments<Config>;

  /// Of the output.
  static constexpr U32 kColumns = tileColumns(IsGated);
  static constexpr U32 kDepth = Row::layout().stepDepth;
  static constexpr U32 kFragments = kDepth / Fragments::kDepth;

  Row half[2];

  /// The output column, within the tile, that a lane's row of a half makes.
  static MPK_DEVICE U32 columnOf(U32 lane, U32 which) {
    return quadOf(lane) + (IsGated ? 0 : 8 * which);
  }
  /// Where in a k-step a lane's weights start.
  static MPK_DEVICE U32 depthOf(U32 lane) { return inQuad(lane) * Row::kLaneDepth; }
  /// Where a lane's activations start, among those that Fragments take.
  static MPK_DEVICE U32 activationDepthOf(U32 lane) {
    return inQuad(lane) * (Fragments::kDepth / 4);
  }
  /// The row that makes a column, for tiles that lie one below another.
  static MPK_DEVICE U32 rowOf(U32 column, bool isUp) {
    return IsGated ? column / 8 * kTileRows + column % 8 + 8 * isUp : column;
  }

  /// Takes a k-step from a slot of the ring. Rows past `lastColumn` were not copied, so their lanes
  /// repeat that one, into sums that are never stored.
  MPK_DEVICE void read(const char *slot, U32 pitch, U32 step, U32 lastColumn, U32 lane) {
#pragma unroll
    for (U32 which = 0; which < 2; ++which)
      half[which].read(slot + rowInSlot(lane, which, lastColumn) * pitch, step, lane);
  }

  /// The same for the Fragments of one index.
  static MPK_DEVICE Fragments readFragments(const char *slot, U32 pitch, U32 step, U32 index,
                                            U32 lastColumn, U32 lane) {
    return {Row::readDecoded(slot + rowInSlot(lane, 0, lastColumn) * pitch, step, index, lane),
            Row::readDecoded(slot + rowInSlot(lane, 1, lastColumn) * pitch, step, index, lane)};
  }

  /// Calls `visit(fragments, index)` along the k-step. In a long run of them, ptxas decodes so far
  /// ahead that it spills, so a caller with few registers to spare unrolls less.
  template <U32 MostUnrolled, typename Visit>
  MPK_DEVICE void decode(U32 lane, Visit visit) const {
    constexpr U32 kUnrolled = smaller(kFragments, MostUnrolled);
    Row upper = half[0];
    Row lower = half[1];
#pragma unroll kUnrolled
    for (U32 index = 0; index < kFragments; ++index)
      visit(Fragments{upper.decode(index, lane), lower.decode(index, lane)}, index);
  }

private:
  static MPK_DEVICE U32 rowInSlot(U32 lane, U32 which, U32 lastColumn) {
    return smaller(columnOf(lane, which), lastColumn) + (IsGated ? 8 * which : 0);
  }
};

} // namespace mpk::device

#endif
