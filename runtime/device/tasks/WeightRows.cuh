// One lane's share of one step of a weight row, from memory to `mma`. A step is 64 bytes of the
// row, as operands or as codes, and a *part* of it is what two `mma` take.
//
// Four lanes hold consecutive columns of one row. That is not the order of K that `mma` documents,
// but the activations are read in the same order, so the sum is the same and row-major weights
// need no repacking.

#ifndef MPK_RUNTIME_DEVICE_TASKS_WEIGHTROWS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_WEIGHTROWS_CUH

#include "runtime/device/Codes.cuh"
#include "runtime/device/Elements.cuh"
#include "runtime/device/tasks/PackedLayout.h"

namespace mpk::device {

/// One row's operands for a part, and what their sum must be multiplied by.
struct RowPart {
  Words<4> operands;
  float scale;
};

template <typename Weight, typename Operand, U32 Depth>
struct DenseRow {
  static constexpr bool kIsPacked = false;
  static constexpr bool kHasRowScale = false;
  static constexpr bool kHasPartScales = false;
  /// Weights of 16 bits are exact as operands.
  static constexpr bool kNeedsRounding = kSame<Weight, F32>;
  static constexpr U32 kParts = 1;
  static constexpr U32 kLaneDepth = 16 / Operand::kBytes;
  /// How far the address that request() takes moves for each column.
  static constexpr U32 kColumnBytes = Weight::kBytes;
  static constexpr U32 kStreamBytes = Depth * Weight::kBytes;

  using Loaded = Vector<Weight, kLaneDepth>;
  Loaded loaded;

  static MPK_DEVICE constexpr U32 bytesOfSteps(U32 steps) { return 64 * steps; }

  /// Starts loading the columns from `depth` on. Without `wanted` it keeps stale values.
  template <bool MayBePastEnd>
  MPK_DEVICE void request(bool wanted, U64 address, U32 depth) {
    constexpr U32 kTail = Depth % kLaneDepth;
    if constexpr (Depth % (4 * kLaneDepth) != 0)
      loaded = {};
    ptx::streamIf(wanted && (!MayBePastEnd || depth + kLaneDepth <= Depth), loaded.bits, address);
    if constexpr (kTail != 0) {
      if (wanted && depth + kTail == Depth)
        loaded = Loaded::template loadTail<kTail>(address);
      ptx::syncWarp();
    }
  }

  /// From a copy in shared memory that starts with a block.
  MPK_DEVICE void read(const char *row, U32 step, U32 quarter) {
    loaded = *reinterpret_cast<const Loaded *>(row + step * 64 + quarter * 16);
  }

  /// Keeps a loop's conversions inside it, since their results would take too many registers.
  MPK_DEVICE void renew() {
    if constexpr (kNeedsRounding || !kSame<Weight, Operand>)
      ptx::disguise(loaded.bits);
  }

  MPK_DEVICE RowPart takePart(U32 /*index*/, U32 /*lane*/) const {
    RowPart result = {};
#pragma unroll
    for (U32 i = 0; i < 4; ++i) {
      if constexpr (kSame<Weight, Operand>)
        result.operands.word[i] = loaded.bits.word[i];
      else
        result.operands.word[i] = ptx::asBits(loaded[i]);
    }
    return result;
  }
};

/// As DenseRow, for a quantised matrix. Its addresses are those of whole rows.
template <typename Code, U32 ScaleDepth, bool HasZeros, U32 Depth>
struct PackedRow {
  static MPK_DEVICE constexpr PackedLayout layout() { return {Code::kBits, ScaleDepth}; }

  static constexpr bool kIsPacked = true;
  static constexpr bool kHasRowScale = ScaleDepth == 0;
  static constexpr bool kHasPartScales = !kHasRowScale;
  static constexpr bool kNeedsRounding = false;
  static constexpr U32 kParts = layout().stepDepth() / PackedLayout::kPartDepth;
  static constexpr U32 kLaneDepth = layout().stepDepth() / 4;
  static constexpr U32 kColumnBytes = 0;
  static constexpr U32 kStreamBytes = layout().streamBytes(Depth);

  Words<4> codes;
  /// Where a step has several, the four lanes of a row hold one each.
  U32 scale;

  static MPK_DEVICE constexpr U32 bytesOfSteps(U32 steps) {
    return steps / PackedLayout::kBlockSteps * layout().blockBytes();
  }

  static MPK_DEVICE float rowScale(U64 row) { return loadElement<F32>(row + kStreamBytes, 0); }

  template <bool MayBePastEnd>
  MPK_DEVICE void request(bool wanted, U64 row, U32 depth) {
    U32 step = depth / layout().stepDepth();
    U32 quarter = depth / kLaneDepth % 4;
    wanted = wanted && (!MayBePastEnd || step * layout().stepDepth() < Depth);
    ptx::streamIf(wanted, codes, row + (layout().codesOf(step) + quarter * 16));
    if constexpr (kHasPartScales)
      ptx::loadConstantIf(wanted, scale, row + scaleOffset(step, quarter));
  }

  MPK_DEVICE void read(const char *row, U32 step, U32 quarter) {
    codes = *reinterpret_cast<const Words<4> *>(row + layout().codesOf(step) + quarter * 16);
    if constexpr (kHasPartScales)
      scale = *reinterpret_cast<const U32 *>(row + scaleOffset(step, quarter));
  }

  MPK_DEVICE void renew() { ptx::disguise(codes); }

  /// In order, since each moves the next to the front.
  MPK_DEVICE RowPart takePart(U32 index, U32 lane) {
    constexpr U32 kZeroMask = HasZeros ? (1U << Code::kBits) - 1 : 0;
    constexpr U32 kPairsPerWord = 16 / Code::kBits;
    U32 word = scale;
    if constexpr (kScales > 1)
      word = ptx::valueOfLane(word, lane / 4 * 4 + index * kScales / kParts);
    U32 addend = Code::addendFor(HasZeros ? word & kZeroMask : 1U << (Code::kBits - 1));
    RowPart result = {{}, ptx::asFloat(word & ~kZeroMask)};
#pragma unroll
    for (U32 i = 0; i < 4; ++i)
      result.operands.word[i] =
          Code::template pair<HasZeros>(codes.word[i / kPairsPerWord], i % kPairsPerWord, addend);
#pragma unroll
    for (U32 i = 4 / kParts; i < 4; ++i)
      codes.word[i - 4 / kParts] = codes.word[i];
    return result;
  }

private:
  static constexpr U32 kScales = layout().scalesPerStep();

  static MPK_DEVICE U32 scaleOffset(U32 step, U32 quarter) {
    return layout().scalesOf(step) + quarter % kScales * 4;
  }
};

/// One part of a tile: `mma`'s upper eight rows and its lower eight.
template <typename Config>
class TilePart {
  using Row = typename Config::Row;
  using Operand = typename Config::Operand;

public:
  /// Calls `visit(part, index)` for each of a step. In a long run of them, ptxas unpacks so far
  /// ahead that it spills, so a body with few registers to spare unrolls less.
  template <U32 MostUnrolled, typename Visit>
  static MPK_DEVICE void forEach(const Row (&rows)[2], U32 lane, Visit visit) {
    constexpr U32 kUnrolled = smaller(Row::kParts, MostUnrolled);
    Row upper = rows[0];
    Row lower = rows[1];
#pragma unroll kUnrolled
    for (U32 index = 0; index < Row::kParts; ++index)
      visit(TilePart(upper.takePart(index, lane), lower.takePart(index, lane)), index);
  }

  /// `termOf(i)` gives this lane's columns of term i of the activations.
  template <typename TermOf>
  MPK_DEVICE void multiply(float (&sum)[4], TermOf termOf) const {
    if constexpr (Row::kHasPartScales) {
      float unscaled[4] = {};
      accumulate(unscaled, termOf);
#pragma unroll
      for (U32 i = 0; i < 4; ++i)
        sum[i] = ptx::fma(unscaled[i], i < 2 ? upper.scale : lower.scale, sum[i]);
    } else {
      accumulate(sum, termOf);
    }
  }

private:
  MPK_DEVICE TilePart(RowPart upper, RowPart lower) : upper(upper), lower(lower) {}

  /// Float32 weights are rounded, or split if the activations are.
  template <typename TermOf>
  MPK_DEVICE void accumulate(float (&sum)[4], TermOf termOf) const {
#pragma unroll
    for (U32 term = 0; term < Config::kTerms; ++term) {
      Words<4> both = termOf(term);
#pragma unroll
      for (U32 i = 0; i < 4; i += 2) {
        Words<4> a = {{upper.operands.word[i], lower.operands.word[i], upper.operands.word[i + 1],
                       lower.operands.word[i + 1]}};
        Words<2> b = {{both.word[i], both.word[i + 1]}};
        if constexpr (Row::kNeedsRounding) {
          Tf32Terms<4> split(a);
          if (Config::kTerms > 1 && term == 0)
            Operand::mma(sum, split.low, b);
          a = split.high;
        }
        Operand::mma(sum, a, b);
      }
    }
  }

  RowPart upper;
  RowPart lower;
};

} // namespace mpk::device

#endif
