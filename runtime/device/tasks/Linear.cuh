#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEAR_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEAR_CUH

#include "runtime/device/tasks/LinearDirectWeights.cuh"
#include "runtime/device/tasks/LinearOutputs.cuh"
#include "runtime/device/tasks/LinearRingWeights.cuh"

namespace mpk::device {

/// One body of the linear task. LinearShape defines the words used here.
template <typename Shape>
class LinearBody : LinearOperands {
  using Config = typename Shape::Config;
  using Operand = typename Config::Operand;
  using Inputs = InputStage<Shape>;
  using Outputs = PassOutputs<Shape>;
  using Weights =
      typename Either<Config::Ring::kExists, RingWeights<Shape>, DirectWeights<Shape>>::Type;

public:
  MPK_DEVICE LinearBody(const TaskContext &context, RowBlock rows)
      : context(context), rows(rows), inputs(context, rows), weights(context) {}

  MPK_DEVICE bool run() {
    Range columns = context.task.tile[0];
    Inputs::prefetchNormWeight(context);

    if (rows.first != 0)
      ptx::syncBlock();
    else if (!context.awaitInputs())
      return false;

    if constexpr (Inputs::kScalesFirst)
      inputs.measure();
#pragma unroll 1
    for (U32 column = columns.begin; column < columns.end; column += Shape::kPassColumns)
      runPass(column, column == columns.begin);
    return true;
  }

private:
  MPK_DEVICE void runPass(U32 passColumn, bool isFirst) {
    // The wide body has no registers to hold these through the product.
    typename Outputs::Addends addends;
    if constexpr (!Shape::kWide)
      addends = Outputs(context, rows, passColumn).loadAddends(context.thread);
    float sums[Shape::kRowTiles][4] = {};
    bool hasTile =
        passColumn + Shape::tileOf(context) * Shape::kTileColumns < context.task.tile[0].end;
#pragma unroll 1
    for (U32 depth = 0; depth < Config::kDepth; depth += inputs.chunkDepth()) {
      if (isFirst || !inputs.isResident()) {
        if (!isFirst || depth != 0)
          ptx::syncBlock();
        Inputs(context.afresh(), rows).fill(depth);
        ptx::syncBlock();
      }
      if (isFirst && depth == 0)
        context.mark(Mark::Streaming);
      if (hasTile)
        multiplyChunk(sums, passColumn, depth);
    }

    TaskContext late = context.afresh();
    Outputs outputs(late, rows, passColumn);
    if constexpr (Shape::kWide)
      addends = outputs.loadAddends(late.thread);
    if (Inputs::kScalesLast && isFirst)
      Inputs(late, rows).findScales();
    if (Shape::kWide || !isFirst)
      ptx::syncBlock();
    if (hasTile)
      outputs.shareSums(sums);
    ptx::syncBlock();
    late.mark(Mark::Streamed);
    outputs.store(addends);
  }

  MPK_DEVICE void multiplyChunk(float (&sums)[Shape::kRowTiles][4], U32 passColumn,
                                U32 firstDepth) {
    U32 endDepth = smaller(firstDepth + inputs.chunkDepth(), Config::kDepth);
    U32 sliceDepth = Shape::sliceOf(context) * Shape::kStepDepth;
    const char *operands = inputs.operands() + sliceDepth * Operand::kBytes;
#pragma unroll 1
    for (U32 depth = firstDepth; depth < endDepth; depth += Shape::kRoundDepth) {
      weights.beginRound(context, passColumn, depth);
#pragma unroll
      for (U32 step = 0; step < Shape::kStepsAhead; ++step) {
        weights.beginStep(context, passColumn, depth, step);
        U32 stepDepth = depth + sliceDepth + step * Shape::kCycleDepth;
        if (Config::kDepth % Shape::kRoundDepth == 0 || stepDepth < Config::kDepth)
          multiplyStep(sums, step, operands + step * Shape::kCycleDepth * Operand::kBytes);
        weights.endStep(step);
      }
      weights.endRound(context, passColumn, depth);
      operands += Shape::kRoundDepth * Operand::kBytes;
    }
  }

  MPK_DEVICE void multiplyStep(float (&sums)[Shape::kRowTiles][4], U32 step, const char *operands) {
    auto multiply = [&](const TilePart<Config> &part, U32 index) {
#pragma unroll
      for (U32 rowTile = 0; rowTile < Shape::kRowTiles; ++rowTile) {
        if (rowTile != 0 && rowTile * kRowTile >= rows.count)
          break;
        const char *staged =
            operands + index * 64 + rowTile * kRowTile * Shape::stagedPitch(Shape::kChunkDepth);
        part.multiply(sums[rowTile], [&](U32 term) {
          return *reinterpret_cast<const Words<4> *>(staged + term * Shape::kTermBytes);
        });
      }
    };
    // Direct loads keep the next steps' weights in registers too.
    constexpr U32 kUnrolled = Shape::kWide ? 1 : Config::Ring::kExists ? Config::Row::kParts : 2;
    TilePart<Config>::template forEach<kUnrolled>(weights.rowsOf(step), context.lane(), multiply);
  }

  const TaskContext &context;
  RowBlock rows;
  Inputs inputs;
  Weights weights;
};

/// With x = norm(input), for the columns of tile 0:
///   output = activation(x weight^T + bias) + residual, or with a gate,
///   output = activation(x gate^T + gateBias) * (x weight^T + bias) + residual.
template <typename Config>
struct LinearTask {
  using Narrow = LinearShape<Config, false>;
  using Wide = LinearShape<Config, true>;
  static constexpr bool kHasWideBody = Config::kMaxRows > kRowTile;
  static constexpr U32 kSharedBytes =
      larger(Narrow::kSharedBytes, kHasWideBody ? Wide::kSharedBytes : 0);

  static MPK_DEVICE constexpr RingUse ringUse() {
    return {Config::Row::kStreamBytes,
            Config::Row::bytesOfSteps(Config::kSlotSteps),
            Narrow::kTiles,
            Wide::kRows,
            Config::kHasGate,
            Config::kOnOutputRows};
  }

  static MPK_DEVICE bool run(const TaskContext &context) {
    U32 rows = context.rowCount<Config>();
    if (Config::kOnOutputRows && rows == 0)
      return context.awaitInputs();
    if constexpr (kHasWideBody) {
      if (rows > kRowTile)
        return runWide(context, rows);
    }
    return LinearBody<Narrow>(context, {0, rows}).run();
  }

  /// Split or float32 operands may not fit all rows in shared memory at once.
  static MPK_DEVICE bool runWide(const TaskContext &context, U32 rows) {
    if constexpr (Config::kMaxRows <= Wide::kRows) {
      return LinearBody<Wide>(context, {0, rows}).run();
    } else {
#pragma unroll 1
      for (U32 first = 0; first < rows; first += Wide::kRows)
        if (!LinearBody<Wide>(context, {first, smaller(Wide::kRows, rows - first)}).run())
          return false;
      return true;
    }
  }
};

} // namespace mpk::device

#endif
