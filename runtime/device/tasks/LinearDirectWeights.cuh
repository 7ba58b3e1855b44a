#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARDIRECTWEIGHTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARDIRECTWEIGHTS_CUH

#include "runtime/device/tasks/LinearShape.cuh"

namespace mpk::device {

/// One warp's weights on their way from memory into `mma`'s A operand, a round ahead of their use.
///
/// Four lanes load 16 consecutive bytes each of one weight row. That is not the order of K that
/// `mma` documents, but the activations are read in the same order, so the sum is the same and
/// row-major weights need no repacking.
template <typename Shape>
class DirectWeights : LinearOperands {
  using Config = typename Shape::Config;
  using Weight = typename Config::Weight;
  using Loaded = Vector<Weight, Shape::kLaneDepth>;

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

  /// The A operand of the first or second `mma` of a step.
  MPK_DEVICE Words<4> fragment(U32 step, U32 which) const {
    Words<4> a;
#pragma unroll
    for (U32 i = 0; i < 4; ++i) {
      const Loaded &loaded = inFlight[step][i % 2];
      U32 word = 2 * which + i / 2;
      if constexpr (kSame<Weight, typename Config::Operand>)
        a.word[i] = loaded.bits.word[word];
      else
        a.word[i] = ptx::asBits(loaded[word]);
    }
    return a;
  }

private:
  /// Points at the first round of the pass that starts at `passColumn`.
  MPK_DEVICE void seek(const TaskContext &context, U32 passColumn) {
    U32 column = passColumn + Shape::tileOf(context) * Shape::kTileColumns + context.lane() / 4;
    depth = Shape::sliceOf(context) * Shape::kStepDepth + context.lane() % 4 * Shape::kLaneDepth;
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U32 row = Shape::kGated ? column : column + 8 * half;
      wanted[half] = row < context.task.tile[0].end;
      bool isGate = Shape::kGated && half == 0;
      if constexpr (Config::kIsStrided)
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
    return Config::kIsStrided ? U64(columns) * columnStride[half] : columns * Weight::kBytes;
  }

  /// Starts the loads of one step of the round pointed at. A row past the tile keeps stale values,
  /// which reach only sums that are never stored.
  MPK_DEVICE void request(U32 step) {
    constexpr U32 kTail = Config::kDepth % Shape::kLaneDepth;
    U32 offset = step * Shape::kCycleDepth;
    bool whole = Config::kDepth % Shape::kRoundDepth == 0 ||
                 depth + offset + Shape::kLaneDepth <= Config::kDepth;
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U64 source = address[half] + bytesOf(half, offset);
      Loaded &loaded = inFlight[step][half];
      if constexpr (Config::kIsStrided) {
        loaded = Loaded::gather(source, columnStride[half],
                                wanted[half] ? int(Config::kDepth - depth - offset) : 0);
        ptx::syncWarp();
        continue;
      }
      if constexpr (Config::kDepth % Shape::kStepDepth != 0)
        loaded = {};
      ptx::streamIf(wanted[half] && whole, loaded.bits, source);
      if constexpr (kTail != 0) {
        if (wanted[half] && depth + offset + kTail == Config::kDepth)
          loaded = Loaded::template loadTail<kTail>(source);
        ptx::syncWarp();
      }
    }
  }

  /// Index 0 is `mma`'s upper eight rows and 1 its lower eight: gate and up, where there is a gate.
  Loaded inFlight[Shape::kStepsAhead][2] = {};
  U64 address[2] = {};
  U32 columnStride[2] = {};
  bool wanted[2] = {};
  U32 depth = 0;
};

} // namespace mpk::device

#endif
