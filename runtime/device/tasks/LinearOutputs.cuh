#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEAROUTPUTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEAROUTPUTS_CUH

#include "runtime/device/tasks/LinearInputs.cuh"

namespace mpk::device {

/// The end of one pass of the linear task: the slices' sums meet in shared memory, and each thread
/// finishes whole outputs.
template <typename Shape>
class PassOutputs : LinearOperands {
  using Config = typename Shape::Config;
  using Inputs = InputStage<Shape>;

public:
  /// What is added to one output. It is loaded early, to keep a round trip off the task's end.
  struct Addends {
    float bias;
    float gateBias;
    float residual;
    /// What the sums are multiplied by first, if each weight row has one scale.
    float scale;
    float gateScale;
  };

  MPK_DEVICE PassOutputs(const TaskContext &context, RowBlock rows, U32 passColumn)
      : context(context), rows(rows), passColumn(passColumn) {}

  MPK_DEVICE Addends loadAddends(U32 output) const {
    U32 row = output / Shape::kPassColumns;
    U32 column = passColumn + output % Shape::kPassColumns;
    Addends addends = {};
    if (row < rows.count && column < context.task.tile[0].end) {
      if constexpr (kPresent<typename Config::Bias>)
        addends.bias = loadElement<typename Config::Bias>(context.address(kBias), column);
      if constexpr (kPresent<typename Config::GateBias>)
        addends.gateBias =
            loadElement<typename Config::GateBias>(context.address(kGateBias), column);
      if constexpr (Config::kHasResidual)
        addends.residual = loadElement<F32>(
            context.row(kResidual, context.inputRow<Config>(rows.first + row)), column);
      if constexpr (Shape::Row::kHasRowScale) {
        addends.scale = Shape::Row::rowScale(context.row(kWeight, column));
        if constexpr (Shape::kGated)
          addends.gateScale = Shape::Row::rowScale(context.row(kGate, column));
      }
    }
    return addends;
  }

  MPK_DEVICE void shareSums(const float (&sums)[Shape::kRowTiles][4]) const {
    float *first = &sharedSum(Shape::sliceOf(context), context.lane() % 4 * 2,
                              Shape::tileOf(context) * 16 + context.lane() / 4);
#pragma unroll
    for (U32 rowTile = 0; rowTile < Shape::kRowTiles; ++rowTile)
#pragma unroll
      for (U32 i = 0; i < 4; ++i)
        if (Shape::kWide || context.lane() % 4 * 2 + i % 2 < rows.count)
          first[(rowTile * kRowTile + i % 2) * Shape::kSumsPitch + i / 2 * 8] = sums[rowTile][i];
  }

  /// `first` is for this thread's first output. A barrier must follow shareSums().
  MPK_DEVICE void store(Addends first) const {
#pragma unroll 1
    for (U32 output = context.thread; output < rows.count * Shape::kPassColumns;
         output += kThreads) {
      Addends next = loadAddends(output + kThreads);
      finish(output, first);
      first = next;
    }
    ptx::syncWarp();
  }

private:
  MPK_DEVICE float &sharedSum(U32 slice, U32 row, U32 weightRow) const {
    auto *sums = reinterpret_cast<float *>(context.shared + Shape::kSumsOffset);
    return sums[(slice * Shape::kRows + row) * Shape::kSumsPitch + weightRow];
  }

  MPK_DEVICE float total(U32 row, U32 weightRow, float rowScale) const {
    float sum = sharedSum(0, row, weightRow);
#pragma unroll
    for (U32 slice = 1; slice < Shape::kSlices; ++slice)
      sum += sharedSum(slice, row, weightRow);
    if constexpr (Shape::Row::kHasRowScale)
      sum *= rowScale;
    if constexpr (Inputs::kUndoesScale)
      return sum * ptx::reciprocal(Inputs(context, rows).scale(row));
    return Inputs::kScalesLast ? sum * Inputs(context, rows).scale(row) : sum;
  }

  MPK_DEVICE void finish(U32 output, const Addends &addends) const {
    U32 row = output / Shape::kPassColumns;
    U32 offset = output % Shape::kPassColumns;
    if (passColumn + offset >= context.task.tile[0].end)
      return;
    float value;
    if constexpr (Shape::kGated) {
      U32 gateRow = offset / 8 * 16 + offset % 8;
      value = Config::Activation::apply(total(row, gateRow, addends.gateScale) + addends.gateBias) *
              (total(row, gateRow + 8, addends.scale) + addends.bias);
    } else {
      value = Config::Activation::apply(total(row, offset, addends.scale) + addends.bias);
    }
    storeElement<typename Config::Output>(context.outputRow<Config>(kOutput, rows.first + row),
                                          passColumn + offset, value + addends.residual);
  }

  TaskContext context;
  RowBlock rows;
  U32 passColumn;
};

} // namespace mpk::device

#endif
