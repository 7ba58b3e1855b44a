#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARACTIVATIONS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARACTIVATIONS_CUH

#include "runtime/device/Fragments.cuh"
#include "runtime/device/PtxBarriers.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/LinearLayout.h"

namespace mpk::device {

/// The rows that one run over the weights serves.
struct RowBlock {
  U32 first;
  U32 count;
};

/// How much of K is staged at once.
template <typename Shape>
class ActivationChunks {
public:
  MPK_DEVICE ActivationChunks(const TaskContext &context, RowBlock rows)
      : context(context), rows(rows) {}

  /// With few enough rows, all of K is staged once for all passes.
  MPK_DEVICE bool areResident() const {
    constexpr U32 kMostRows =
        Shape::layout().termBytes() / Shape::layout().activationPitch(kSpans * kSpanDepth);
    return !Shape::kIsWide && rows.count <= kMostRows;
  }
  MPK_DEVICE U32 chunkDepth() const { return spansPerChunk() * kSpanDepth; }

protected:
  static constexpr U32 kSpanDepth = LinearLayout::kSpanDepth;
  static constexpr U32 kSpans = Shape::layout().spans();
  static constexpr U32 kChunkSpans = Shape::Config::kChunkDepth / kSpanDepth;

  MPK_DEVICE U32 spansPerChunk() const { return areResident() ? kSpans : kChunkSpans; }

  TaskContext context;
  RowBlock rows;
};

/// Stages the linear task's activations in shared memory, with the fused norm.
///
/// The norm's weight is applied here and 1/rms after the product, so that one sweep does both.
/// Only a layer norm, and f16, which could overflow, are measured first and divided by their rms
/// here. Without a norm, that is undone after the product.
template <typename Shape>
class LinearActivations : public ActivationChunks<Shape> {
  using Chunks = ActivationChunks<Shape>;
  using Chunks::context, Chunks::kChunkSpans, Chunks::kSpanDepth, Chunks::kSpans, Chunks::rows,
      Chunks::spansPerChunk;
  using Config = typename Shape::Config;
  using Operand = typename Config::Operand;
  using Input = Vector<typename Config::Input, 8>;

  static constexpr bool kIsCentred = Shape::layout().isCentred;

public:
  static constexpr bool kScalesFirst = kSame<Operand, F16> || kIsCentred;
  static constexpr bool kScalesLast = Shape::kIsNormed && !kScalesFirst;

  using Chunks::areResident, Chunks::chunkDepth, Chunks::Chunks;

  MPK_DEVICE void prefetchNormWeight() const {
    constexpr U32 kLineBytes = 128;
    if (context.thread * kLineBytes < Config::kDepth * Config::NormWeight::kBytes)
      ptx::prefetchToL2(context.address(Config::kNorm) + context.thread * kLineBytes);
    ptx::syncWarp();
  }

  /// Stages the chunk that starts at `firstDepth`. Barriers must come before and after.
  MPK_DEVICE void stage(U32 firstDepth) const {
    U32 stagedRows = Shape::kIsWide ? roundUp(rows.count, kRowTile) : rows.count;
    U32 items = stagedRows * spansPerChunk();
#pragma unroll 1
    for (U32 item = context.warp(); item < items; item += kBatch * kWarps)
      stageBatch<kBatch>(item, items, firstDepth);
  }

  /// Finds each row's mean and scale before anything is staged.
  MPK_DEVICE void measure() const {
    if constexpr (kIsCentred) {
      forEachSpan([&](const Input &input, U32 row, U32 span) {
        record(row, span, [&](U32 i, float total) { return total + input[i]; });
      });
      if (context.thread < rows.count)
        mean(context.thread) = totalOfSpans() * (1.0F / Config::kDepth);
      ptx::syncWarp();
      ptx::syncBlock();
    }
    forEachSpan([&](const Input &input, U32 row, U32 span) { recordSquares(input, row, span); });
    findScales();
    ptx::syncBlock();
  }

  /// Needs every span recorded and a barrier since. Another barrier must follow.
  MPK_DEVICE void findScales() const {
    if constexpr (Config::kIsPipelined) {
      constexpr U32 kSlices = Config::kSlices;
#pragma unroll 1
      for (U32 first = context.warp() * kWarpSize; first < rows.count * kSlices;
           first += kThreads) {
        U32 row = (first + context.lane()) / kSlices;
        U32 slice = context.lane() % kSlices;
        float total = warpSum<kSlices>(squaresOfSlice(smaller(row, rows.count - 1), slice));
        if (slice == 0 && row < rows.count)
          scale(row) = inverseRms(total, Config::kDepth, Config::kEpsilon);
        ptx::syncWarp();
      }
    } else {
      if (context.thread < rows.count)
        scale(context.thread) = inverseRms(totalOfSpans(), Config::kDepth, Config::kEpsilon);
      ptx::syncWarp();
    }
  }

  /// Over the quad's piece.
  static MPK_DEVICE float squaresOfPiece(const Input &input) {
    float total = 0;
#pragma unroll
    for (U32 i = 0; i < 8; ++i)
      total = ptx::fma(input[i], input[i], total);
    return warpSum<4>(total);
  }

  /// Gives a row's product the factor that staging left out.
  MPK_DEVICE float rescale(float sum, U32 row) const {
    if constexpr (kScalesFirst && !Shape::kIsNormed)
      return sum * ptx::reciprocal(scale(row));
    return kScalesLast ? sum * scale(row) : sum;
  }

private:
  struct Norm {
    Vector<typename Config::NormWeight, 8> weight;
    Vector<typename Config::NormBias, 8> bias;
  };

  static constexpr U32 kPartials = Shape::layout().partialSquares();

  /// Of each of a lane's eight columns. Before sm_90, the loaders leave too few registers for more.
  static constexpr U32 kBytesInFlight = Config::Ring::kExists && !ptx::kHasBulkCopies ? 4 : 8;
  /// Spans in flight per warp.
  static constexpr U32 kBatch =
      smaller(Config::kIsReordered || kIsCentred ? 1 : kBytesInFlight / Config::Input::kBytes,
              divideUp(Config::kRows *kSpans, kWarps));

  MPK_DEVICE U32 depthOf(U32 span) const { return span * kSpanDepth + context.lane() * 8; }

  MPK_DEVICE float &recorded(U32 row, U32 span) const {
    return Shape::statistics(context)(span, row);
  }
  MPK_DEVICE float &scale(U32 row) const { return recorded(row, kPartials); }
  MPK_DEVICE float &mean(U32 row) const { return recorded(row, kPartials + 1); }

  /// For the row of this thread's number.
  MPK_DEVICE float totalOfSpans() const {
    float total = 0;
#pragma unroll
    for (U32 span = 0; span < kSpans; ++span)
      total += recorded(context.thread, span);
    return total;
  }

  /// A pipeline's warp sees only its slice, and adds its pieces in order. So must a narrow body.
  MPK_DEVICE float squaresOfSlice(U32 row, U32 slice) const {
    if constexpr (Shape::kIsWide)
      return recorded(row, slice);
    constexpr U32 kStepPieces = Shape::Tile::kFragments;
    constexpr U32 kStride = Config::kSlices * kStepPieces;
    float total = 0;
#pragma unroll 32 / kStepPieces
    for (U32 first = 0; first < kPartials; first += kStride)
#pragma unroll
      for (U32 i = 0; i < kStepPieces; ++i)
        if (U32 piece = first + slice * kStepPieces + i;
            kPartials % kStride == 0 || piece < kPartials)
          total += recorded(row, piece);
    return total;
  }

  /// Ends with a barrier.
  template <typename Visit>
  MPK_DEVICE void forEachSpan(Visit visit) const {
#pragma unroll 1
    for (U32 item = context.warp(); item < rows.count * kSpans; item += kWarps)
      visit(loadInput(item / kSpans, item % kSpans), item / kSpans, item % kSpans);
    ptx::syncBlock();
  }

  template <typename T>
  MPK_DEVICE Vector<T, 8> loadInOrder(U64 row, U32 span) const {
    if constexpr (Config::kDepth % Config::kChunkDepth == 0)
      return Vector<T, 8>::load(row + depthOf(span) * T::kBytes);
    else
      return Vector<T, 8>::template loadWithin<Config::kDepth>(row, depthOf(span));
  }

  /// The columns of a reordered matrix are sorted by group, so its activations must follow.
  template <typename T>
  MPK_DEVICE Vector<T, 8> loadSpan(U64 row, U32 span) const {
    if constexpr (Config::kIsReordered)
      return Vector<T, 8>::pick(row, loadInOrder<F32>(context.address(Config::kOrder), span).bits,
                                int(Config::kDepth - depthOf(span)));
    else
      return loadInOrder<T>(row, span);
  }

  template <typename T>
  MPK_DEVICE Vector<T, 8> loadVector(U32 operand, U32 span) const {
    if constexpr (!kPresent<T>)
      return {};
    else if constexpr (Config::kIsStrided && !Config::kIsReordered)
      return Vector<T, 8>::gather(context.address(operand) + depthOf(span) * T::kBytes, T::kBytes,
                                  int(Config::kDepth - depthOf(span)));
    else
      return loadSpan<T>(context.address(operand), span);
  }

  MPK_DEVICE Input loadInput(U32 row, U32 span) const {
    U64 source = context.row(Config::kInput, context.template inputRow<Config>(rows.first + row));
    return loadSpan<typename Config::Input>(source, span);
  }

  /// An item is one span of one row. The recursion puts all of a batch's loads before its stores.
  template <U32 Count>
  MPK_DEVICE void stageBatch(U32 item, U32 items, U32 firstDepth) const {
    U32 stagedRow = areResident() ? item / kSpans : item / kChunkSpans;
    U32 row = Shape::kIsWide ? smaller(stagedRow, rows.count - 1) : stagedRow;
    U32 spanInChunk = item - stagedRow * spansPerChunk();
    U32 span = firstDepth / kSpanDepth + spanInChunk;
    Input input = loadInput(row, span);
    Norm norm{loadVector<typename Config::NormWeight>(Config::kNorm, span),
              loadVector<typename Config::NormBias>(Config::kNormBias, span)};

    if constexpr (Count > 1)
      if (item + kWarps < items)
        stageBatch<Count - 1>(item + kWarps, items, firstDepth);

    store(input, norm, row, stagedRow, depthOf(spanInChunk));
    if (kScalesLast && (kSpans % kChunkSpans == 0 || span < kSpans))
      recordSquares(input, stagedRow, span);
  }

  /// Spans are summed alone and then in order, so the total does not depend on the chunks.
  template <typename Add>
  MPK_DEVICE void record(U32 row, U32 span, Add add) const {
    float total = 0;
#pragma unroll
    for (U32 i = 0; i < 8; ++i)
      total = add(i, total);
    total = warpSum(total);
    if (context.lane() == 0)
      recorded(row, span) = total;
    ptx::syncWarp();
  }

  MPK_DEVICE void recordSquares(const Input &input, U32 row, U32 span) const {
    if constexpr (Config::kIsPipelined) {
      float total = squaresOfPiece(input);
      if (inQuad(context.lane()) == 0)
        recorded(row, depthOf(span) / LinearLayout::kPieceDepth) = total;
      ptx::syncWarp();
    } else {
      record(row, span, [&](U32 i, float total) {
        float value = input[i];
        if constexpr (kIsCentred)
          value = depthOf(span) + i < Config::kDepth ? value - mean(row) : 0;
        return ptx::fma(value, value, total);
      });
    }
  }

  MPK_DEVICE void store(const Input &input, const Norm &norm, U32 row, U32 stagedRow,
                        U32 column) const {
    using Staged = Vector<Operand, 8>;
    auto destination = [&](U32 term) -> Staged & {
      return Shape::activations(context, term, chunkDepth()).template vector<8>(stagedRow, column);
    };
    if constexpr (!Shape::kIsNormed && kSame<Operand, BF16> && kSame<Input, Staged>) {
      destination(0) = input;
    } else {
      float values[8];
#pragma unroll
      for (U32 i = 0; i < 8; ++i) {
        values[i] = input[i];
        if constexpr (kIsCentred)
          values[i] -= mean(row);
        if constexpr (kScalesFirst)
          values[i] *= scale(row);
        if constexpr (Shape::kIsNormed)
          values[i] *= norm.weight[i];
        if constexpr (kIsCentred)
          values[i] += norm.bias[i];
      }
#pragma unroll
      for (U32 term = 0; term < Config::kTerms; ++term)
        destination(term) = Staged::takeTerm(values);
    }
  }
};

} // namespace mpk::device

#endif
