#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARINPUTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARINPUTS_CUH

#include "runtime/device/tasks/LinearShape.cuh"

namespace mpk::device {

/// The linear task's activations in shared memory, as `mma`'s B operand, with the fused RMS norm.
///
/// The norm's weight is applied here and 1/rms after the product, so that one sweep does both.
/// Only f16, which could overflow, is measured first and divided by its rms here. Without a norm,
/// that is undone after the product.
template <typename Shape>
class InputStage : LinearOperands {
  using Config = typename Shape::Config;
  using Operand = typename Config::Operand;
  using Input = Vector<typename Config::Input, 8>;

public:
  static constexpr bool kScalesFirst = kSame<Operand, F16>;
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

  /// Finds each row's scale before anything is staged.
  MPK_DEVICE void measure() const {
#pragma unroll 1
    for (U32 item = context.warp(); item < rows.count * Shape::kSpans; item += kWarps) {
      U32 row = item / Shape::kSpans;
      U32 span = item % Shape::kSpans;
      recordSquares(loadInput(row, span), row, span);
    }
    ptx::syncBlock();
    findScales();
    ptx::syncBlock();
  }

  /// Needs every span recorded and a barrier since. Another barrier must follow.
  MPK_DEVICE void findScales() const {
    if (context.thread < rows.count) {
      float total = 0;
#pragma unroll
      for (U32 span = 0; span < Shape::kSpans; ++span)
        total += squares(context.thread, span);
      scale(context.thread) = inverseRms(total, Config::kDepth, Config::kEpsilon);
    }
    ptx::syncWarp();
  }

  MPK_DEVICE float &scale(U32 row) const { return squares(row, Shape::kSpans); }

private:
  static constexpr U32 kChunkSpans = Shape::kChunkDepth / Shape::kSpanDepth;
  /// Spans in flight per warp.
  static constexpr U32 kBatch =
      smaller(Config::Input::kBytes == 4 ? 2 : 4, divideUp(Shape::kRows *Shape::kSpans, kWarps));

  MPK_DEVICE U32 spansPerChunk() const { return isResident() ? Shape::kSpans : kChunkSpans; }
  MPK_DEVICE U32 depthOf(U32 span) const { return span * Shape::kSpanDepth + context.lane() * 8; }

  MPK_DEVICE float &squares(U32 row, U32 span) const {
    return reinterpret_cast<float *>(context.shared +
                                     Shape::kNormOffset)[span * Shape::kRows + row];
  }

  template <typename T>
  MPK_DEVICE Vector<T, 8> loadSpan(U64 row, U32 span) const {
    if constexpr (!kPresent<T>)
      return {};
    else if constexpr (Config::kDepth % Shape::kChunkDepth == 0)
      return Vector<T, 8>::load(row + depthOf(span) * T::kBytes);
    else
      return Vector<T, 8>::template loadWithin<Config::kDepth>(row, depthOf(span));
  }

  MPK_DEVICE auto loadNormWeight(U32 span) const {
    using T = typename Config::NormWeight;
    if constexpr (Config::kIsStrided && Shape::kNormed)
      return Vector<T, 8>::gather(context.address(kNorm) + depthOf(span) * T::kBytes, T::kBytes,
                                  int(Config::kDepth - depthOf(span)));
    else
      return loadSpan<T>(context.address(kNorm), span);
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
    auto normWeight = loadNormWeight(span);

    if constexpr (Count > 1)
      if (item + kWarps < items)
        fillBatch<Count - 1>(item + kWarps, items, firstDepth);

    store(input, normWeight, row,
          context.shared + stagedRow * Shape::stagedPitch(chunkDepth()) +
              depthOf(spanInChunk) * Operand::kBytes);
    if (kScalesLast && (Shape::kSpans % kChunkSpans == 0 || span < Shape::kSpans))
      recordSquares(input, stagedRow, span);
  }

  /// Spans are summed alone and then in order, so the total does not depend on the chunks.
  MPK_DEVICE void recordSquares(const Input &input, U32 row, U32 span) const {
    float total = 0;
#pragma unroll
    for (U32 i = 0; i < 8; ++i)
      total = ptx::fma(input[i], input[i], total);
    total = warpSum(total);
    if (context.lane() == 0)
      squares(row, span) = total;
    ptx::syncWarp();
  }

  MPK_DEVICE void store(const Input &input,
                        const Vector<typename Config::NormWeight, 8> &normWeight, U32 row,
                        char *destination) const {
    using Staged = Vector<Operand, 8>;
    if constexpr (!Shape::kNormed && kSame<Operand, BF16> && kSame<Input, Staged>) {
      *reinterpret_cast<Staged *>(destination) = input;
    } else {
      float values[8];
#pragma unroll
      for (U32 i = 0; i < 8; ++i) {
        values[i] = input[i];
        if constexpr (kScalesFirst)
          values[i] *= scale(row);
        if constexpr (Shape::kNormed)
          values[i] *= normWeight[i];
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
