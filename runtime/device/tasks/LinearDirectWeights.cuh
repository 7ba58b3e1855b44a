#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARDIRECTWEIGHTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARDIRECTWEIGHTS_CUH

#include "runtime/device/tasks/LinearShape.cuh"

namespace mpk::device {

/// One warp's weights on their way from memory into `mma`'s A operand, a round ahead of their use.
template <typename Shape>
class DirectWeights : LinearOperands {
  using Config = typename Shape::Config;
  using Row = typename Shape::Row;
  /// A packed matrix is never the caller's.
  static constexpr bool kIsStrided = Config::kIsStrided && !Row::kIsPacked;

public:
  /// Starts the loads of the first round.
  explicit MPK_DEVICE DirectWeights(const TaskContext &context) {
    seek(context, context.task.tile[0].begin);
#pragma unroll
    for (U32 step = 0; step < Shape::kStepsAhead; ++step)
      request(step);
  }

  /// The stream runs on into the next pass, so memory stays busy through the reduction.
  MPK_DEVICE void beginRound(const TaskContext &context, U32 passColumn, U32 roundDepth) {
    if (roundDepth + Shape::kRoundDepth >= Config::kDepth)
      seek(context.afresh(), passColumn + Shape::kPassColumns);
    else
      advance();
  }

  MPK_DEVICE void beginStep(const TaskContext & /*context*/, U32 /*passColumn*/, U32 /*depth*/,
                            U32 /*step*/) const {}
  MPK_DEVICE void endStep(U32 step) { request(step); }
  MPK_DEVICE void endRound(const TaskContext & /*context*/, U32 /*passColumn*/,
                           U32 /*depth*/) const {}

  MPK_DEVICE const auto &rowsOf(U32 step) const { return inFlight[step]; }

private:
  /// Points at the first round of the pass that starts at `passColumn`.
  MPK_DEVICE void seek(const TaskContext &context, U32 passColumn) {
    U32 column = passColumn + Shape::tileOf(context) * Shape::kTileColumns + context.lane() / 4;
    depth = Shape::sliceOf(context) * Shape::kStepDepth + context.lane() % 4 * Row::kLaneDepth;
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U32 row = Shape::kGated ? column : column + 8 * half;
      wanted[half] = row < context.task.tile[0].end;
      bool isGate = Shape::kGated && half == 0;
      if constexpr (kIsStrided)
        columnStride[half] = context.task.innerStride[isGate];
      address[half] = context.row(isGate ? kGate : kWeight, row) + bytesOf(half, depth);
    }
  }

  MPK_DEVICE void advance() {
    depth += Shape::kRoundDepth;
    address[0] += bytesOf(0, Shape::kRoundDepth);
    address[1] += bytesOf(1, Shape::kRoundDepth);
  }

  MPK_DEVICE U64 bytesOf(U32 half, U32 columns) const {
    return kIsStrided ? U64(columns) * columnStride[half] : columns * Row::kColumnBytes;
  }

  /// Starts the loads of one step of the round pointed at. A row past the tile keeps stale values,
  /// which reach only sums that are never stored.
  MPK_DEVICE void request(U32 step) {
    U32 offset = step * Shape::kCycleDepth;
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U64 source = address[half] + bytesOf(half, offset);
      Row &row = inFlight[step][half];
      if constexpr (kIsStrided) {
        row.loaded = Row::Loaded::gather(source, columnStride[half],
                                         wanted[half] ? int(Config::kDepth - depth - offset) : 0);
        ptx::syncWarp();
      } else {
        row.template request<Config::kDepth % Shape::kRoundDepth != 0>(wanted[half], source,
                                                                       depth + offset);
      }
    }
  }

  /// Index 0 is `mma`'s upper eight rows and 1 its lower eight: gate and up, where there is a gate.
  Row inFlight[Shape::kStepsAhead][2] = {};
  U64 address[2] = {};
  U32 columnStride[2] = {};
  bool wanted[2] = {};
  U32 depth = 0;
};

} // namespace mpk::device

#endif
