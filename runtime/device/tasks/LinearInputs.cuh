#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARINPUTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARINPUTS_CUH

#include "runtime/device/tasks/LinearShape.cuh"

namespace mpk::device {

/// The linear task's activations in shared memory, as `mma`'s B operand, with the fused norm.
///
/// The norm's weight is applied here and 1/rms after the product, so that one sweep does both.
/// Only a layer norm, and f16, which could overflow, are measured first and divided by their rms
/// here. Without a norm, that is undone after the product.
template <typename Shape>
class InputStage : LinearOperands {
  using Config = typename Shape::Config;
  using Operand = typename Config::Operand;
  using Input = Vector<typename Config::Input, 8>;

public:
  static constexpr bool kScalesFirst = kSame<Operand, F16> || Shape::kCentred;
  static constexpr bool kScalesLast = Shape::kNormed && !kScalesFirst;
  static constexpr bool kUndoesScale = kScalesFirst && !Shape::kNormed;

  MPK_DEVICE InputStage(const TaskContext &context, RowBlock rows) : context(context), rows(rows) {}

  static MPK_DEVICE void prefetchNormWeight(const TaskContext &context) {
    constexpr U32 kLineBytes = 128;
    if constexpr (Shape::kNormed) {
      if (context.thread * kLineBytes < Config::kDepth * Config::NormWeight::kBytes)
        ptx::prefetchToL2(context.address(kNorm) + context.thread * kLineBytes);
      ptx::syncWarp();
    }
  }

  MPK_DEVICE bool isResident() const { return rows.count <= Shape::kResidentRows; }
  MPK_DEVICE U32 chunkDepth() const { return spansPerChunk() * Shape::kSpanDepth; }

  /// This lane's operands for the first row tile, at the start of the chunk. Lanes past the last
  /// row repeat it, into sums that are never stored.
  MPK_DEVICE const char *operands() const {
    U32 row = Shape::kWide ? context.lane() / 4 : smaller(context.lane() / 4, rows.count - 1);
    return context.shared + row * Shape::stagedPitch(chunkDepth()) + context.lane() % 4 * 16;
  }

  /// Stages the chunk that starts at `firstDepth`. Barriers must come before and after.
  MPK_DEVICE void fill(U32 firstDepth) const {
    U32 stagedRows = Shape::kWide ? roundUp(rows.count, kRowTile) : rows.count;
    U32 items = stagedRows * spansPerChunk();
#pragma unroll 1
    for (U32 item = context.warp(); item < items; item += kBatch * kWarps)
      fillBatch<kBatch>(item, items, firstDepth);
  }

  /// Finds each row's mean and scale before anything is staged.
  MPK_DEVICE void measure() const {
    if constexpr (Shape::kCentred) {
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
    if (context.thread < rows.count)
      scale(context.thread) = inverseRms(totalOfSpans(), Config::kDepth, Config::kEpsilon);
    ptx::syncWarp();
  }

  MPK_DEVICE float &scale(U32 row) const { return recorded(row, Shape::kSpans); }

private:
  struct Norm {
    Vector<typename Config::NormWeight, 8> weight;
    Vector<typename Config::NormBias, 8> bias;
  };

  static constexpr U32 kChunkSpans = Shape::kChunkDepth / Shape::kSpanDepth;
  /// Spans in flight per warp.
  static constexpr U32 kBatch =
      smaller(Config::kIsReordered || Shape::kCentred ? 1 : 8 / Config::Input::kBytes,
              divideUp(Shape::kRows *Shape::kSpans, kWarps));

  MPK_DEVICE U32 spansPerChunk() const { return isResident() ? Shape::kSpans : kChunkSpans; }
  MPK_DEVICE U32 depthOf(U32 span) const { return span * Shape::kSpanDepth + context.lane() * 8; }

  MPK_DEVICE float &recorded(U32 row, U32 span) const {
    return reinterpret_cast<float *>(context.shared +
                                     Shape::kNormOffset)[span * Shape::kRows + row];
  }
  MPK_DEVICE float &mean(U32 row) const { return recorded(row, Shape::kSpans + 1); }

  /// For the row of this thread's number.
  MPK_DEVICE float totalOfSpans() const {
    float total = 0;
#pragma unroll
    for (U32 span = 0; span < Shape::kSpans; ++span)
      total += recorded(context.thread, span);
    return total;
  }

  /// Ends with a barrier.
  template <typename Visit>
  MPK_DEVICE void forEachSpan(Visit visit) const {
#pragma unroll 1
    for (U32 item = context.warp(); item < rows.count * Shape::kSpans; item += kWarps)
      visit(loadInput(item / Shape::kSpans, item % Shape::kSpans), item / Shape::kSpans,
            item % Shape::kSpans);
    ptx::syncBlock();
  }

  template <typename T>
  MPK_DEVICE Vector<T, 8> loadInOrder(U64 row, U32 span) const {
    if constexpr (Config::kDepth % Shape::kChunkDepth == 0)
      return Vector<T, 8>::load(row + depthOf(span) * T::kBytes);
    else
      return Vector<T, 8>::template loadWithin<Config::kDepth>(row, depthOf(span));
  }

  /// The columns of a reordered matrix are sorted by group, so its activations must follow.
  template <typename T>
  MPK_DEVICE Vector<T, 8> loadSpan(U64 row, U32 span) const {
    if constexpr (Config::kIsReordered)
      return Vector<T, 8>::pick(row, loadInOrder<F32>(context.address(kOrder), span).bits,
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
    U64 source = context.row(kInput, context.inputRow<Config>(rows.first + row));
    return loadSpan<typename Config::Input>(source, span);
  }

  /// An item is one span of one row. The recursion puts all of a batch's loads before its stores.
  template <U32 Count>
  MPK_DEVICE void fillBatch(U32 item, U32 items, U32 firstDepth) const {
    U32 stagedRow = isResident() ? item / Shape::kSpans : item / kChunkSpans;
    U32 row = Shape::kWide ? smaller(stagedRow, rows.count - 1) : stagedRow;
    U32 spanInChunk = item - stagedRow * spansPerChunk();
    U32 span = firstDepth / Shape::kSpanDepth + spanInChunk;
    Input input = loadInput(row, span);
    Norm norm{loadVector<typename Config::NormWeight>(kNorm, span),
              loadVector<typename Config::NormBias>(kNormBias, span)};

    if constexpr (Count > 1)
      if (item + kWarps < items)
        fillBatch<Count - 1>(item + kWarps, items, firstDepth);

    store(input, norm, row,
          context.shared + stagedRow * Shape::stagedPitch(chunkDepth()) +
              depthOf(spanInChunk) * Operand::kBytes);
    if (kScalesLast && (Shape::kSpans % kChunkSpans == 0 || span < Shape::kSpans))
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
    record(row, span, [&](U32 i, float total) {
      float value = input[i];
      if constexpr (Shape::kCentred)
        value = depthOf(span) + i < Config::kDepth ? value - mean(row) : 0;
      return ptx::fma(value, value, total);
    });
  }

  MPK_DEVICE void store(const Input &input, const Norm &norm, U32 row, char *destination) const {
    using Staged = Vector<Operand, 8>;
    if constexpr (!Shape::kNormed && kSame<Operand, BF16> && kSame<Input, Staged>) {
      *reinterpret_cast<Staged *>(destination) = input;
    } else {
      float values[8];
#pragma unroll
      for (U32 i = 0; i < 8; ++i) {
        values[i] = input[i];
        if constexpr (Shape::kCentred)
          values[i] -= mean(row);
        if constexpr (kScalesFirst)
          values[i] *= scale(row);
        if constexpr (Shape::kNormed)
          values[i] *= norm.weight[i];
        if constexpr (Shape::kCentred)
          values[i] += norm.bias[i];
      }
#pragma unroll
      for (U32 term = 0; term < Config::kTerms; ++term)
        *reinterpret_cast<Staged *>(destination + term * Shape::kTermBytes) =
            Staged::takeTerm(values);
    }
  }

  TaskContext context;
  RowBlock rows;
};

} // namespace mpk::device

#endif
