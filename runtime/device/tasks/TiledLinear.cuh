// The product for prompts, whose input is already what the tensor cores take:
//   output = activation(factor input weight^T + bias) + residual, or with a gate,
//   output = activation(factor input gate^T + gateBias) * (factor input weight^T + bias) +
//   residual.
// For experts the rows are grouped, and each block of them has its own matrix.
//
// TiledLayout.h defines the words used here.

#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDLINEAR_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDLINEAR_CUH

#include "runtime/device/SpareRegisters.cuh"
#include "runtime/device/tasks/TiledResults.cuh"

namespace mpk::device {

template <typename Config>
struct TiledLinearTask {
  using Work = TiledWork<Config>;
  using Sums = typename Either<Config::kUsesWarpgroups, WarpgroupSums<Work>, WarpSums<Work>>::Type;
  static constexpr U32 kSharedBytes = Work::layout().sharedBytes();

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (Config::kOnOutputRows && context.rowCount<Config>() == 0)
      return context.awaitInputs();
    if (Config::kIsGrouped && !context.awaitInputs())
      return false;
    if (context.warp() == 0) {
      Work::chooseShape(context);
      TiledStages<Work>::initialise(context);
    }
    // Earlier tasks have used this memory.
    if constexpr (Config::kUsesWarpgroups)
      ptx::fenceSharedForBulkCopies();
    if constexpr (Config::kIsGrouped || TiledStages<Work>::kWaits)
      ptx::syncBlock();
    else if (!context.awaitInputs())
      return false;

    using Registers = SpareRegisters<Config::kUsesWarpgroups && Config::kLiesOverRing>;
    Registers::borrow();
    bool hasInputs = computeAll(context.afresh());
    Registers::giveBack();
    return hasInputs;
  }

private:
  using Results = TiledResults<Work, Sums>;

  static MPK_DEVICE bool computeAll(const TaskContext &context) {
    TiledStages<Work> stages(context);
    const TiledControl &control = Work::control(context);
#pragma unroll 1
    for (;;) {
      if (TaskContext now = context.afresh(); now.warp() == 0)
        Work::listTiles(now);
      ptx::syncBlock();
      if (!stages.start())
        return false;
      context.mark(Mark::Streaming);
#pragma unroll 1
      for (U32 tile = 0; tile < control.count; ++tile)
        compute(context, stages, tile, Results(context.afresh(), tile).part());
      bool isLast = control.count < kWarpSize;
      ptx::syncBlock();
      if (isLast)
        break;
    }
    context.mark(Mark::Streamed);
    stages.finish();
    return true;
  }

  static MPK_DEVICE void compute(const TaskContext &context, TiledStages<Work> &stages, U32 tile,
                                 GroupPart part) {
    if (part.halfRows == 0) {
#pragma unroll 1
      for (U32 left = stages.steps(); left > 0; --left) {
        stages.await();
        stages.pass();
      }
      return;
    }
    Accumulator sums[Config::kMostHalfRows / 4];
    Results(context.afresh(), tile).start(sums);
    Sums::multiply(context.afresh(), stages, part, sums);
    Results(context.afresh(), tile).store(sums);
  }
};

} // namespace mpk::device

#endif
