#ifndef MPK_RUNTIME_DEVICE_TASKS_EXPERTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EXPERTS_CUH

#include "runtime/device/tasks/ExpertProduct.cuh"

namespace mpk::device {

/// Half of a mixture of experts. A task takes the columns of tile 0 of every expert that is chosen,
/// so neither its share of the work nor what it writes depends on the routing. For the expert e of
/// each rank of a row, the first half gives
///   output[rank] = activation(input gate[e]^T) * (input up[e]^T),
/// and the half that combines gives, summed in order of rank,
///   output = residual + sum of weight[rank] * (input[rank] down[e]^T).
template <typename Config>
struct ExpertsTask : ExpertsOperands {
  using Shape = ExpertsShape<Config>;
  static constexpr U32 kSharedBytes = Shape::kSharedBytes;

  static MPK_DEVICE bool run(const TaskContext &context) {
    Routing<Config>(context).clear();
    if (!context.awaitInputs())
      return false;
    Routing<Config>(context).choose();
    Range columns = context.task.tile[0];
#pragma unroll 1
    for (U32 column = columns.begin; column < columns.end; column += Shape::kPassColumns) {
      ptx::syncBlock();
      if (column == columns.begin)
        context.mark(Mark::Streaming);
      float residual = loadResidual(context.afresh(), column, context.thread);
      multiply(context.afresh(), column);
      ptx::syncBlock();
      context.mark(Mark::Streamed);
      store(context.afresh(), column, residual);
    }
    return true;
  }

private:
  /// The units of the experts in use are dealt to the warps in turn.
  static MPK_DEVICE void multiply(const TaskContext &context, U32 passColumn) {
    static_assert(kWarps % Shape::kUnits == 0, "a warp keeps to one unit");
    U32 unit = context.warp() % Shape::kUnits;
    U32 tileColumn = passColumn + unit / Config::kSlices * Shape::kTileColumns;
    if (tileColumn >= context.task.tile[0].end)
      return;
#pragma unroll 1
    for (U32 place = context.warp() / Shape::kUnits;; place += kWarps / Shape::kUnits) {
      U32 expert = usedExpert(context.afresh(), place);
      if (expert == Config::kExperts)
        return;
      ExpertProduct<Config>(context.afresh(), expert, unit).run(tileColumn);
    }
  }

  /// The one that has `place` others in use below it, or else kExperts.
  static MPK_DEVICE U32 usedExpert(const TaskContext &context, U32 place) {
    int found = 0;
#pragma unroll
    for (U32 set = 0; set < Routing<Config>::kSets; ++set) {
      U32 used = Routing<Config>(context).usedOfSet(set);
      if ((used >> context.lane() & 1) != 0 &&
          ptx::countBits(used & ((1U << context.lane()) - 1)) == place)
        found = int(Config::kExperts - set * kWarpSize - context.lane());
      place -= ptx::countBits(used);
    }
    return Config::kExperts - ptx::greatestOfLanes(found);
  }

  static MPK_DEVICE float loadResidual(const TaskContext &context, U32 passColumn, U32 output) {
    U32 row = output / Shape::kPassColumns;
    U32 column = passColumn + output % Shape::kPassColumns;
    float residual = 0;
    if (Config::kHasResidual && row < context.step().rowCount && column < context.task.tile[0].end)
      residual = loadElement<F32>(context.row(kResidual, row), column);
    ptx::syncWarp();
    return residual;
  }

  static MPK_DEVICE float total(const TaskContext &context, U32 choice, U32 passColumn, U32 offset,
                                bool isUp) {
    U32 firstUnit = offset / Shape::kTileColumns * Config::kSlices;
    U32 weightRow = offset % Shape::kTileColumns + (isUp ? 8 : 0);
    float sum = Shape::sum(context, firstUnit, choice, weightRow);
#pragma unroll
    for (U32 slice = 1; slice < Config::kSlices; ++slice)
      sum += Shape::sum(context, firstUnit + slice, choice, weightRow);
    if constexpr (Config::Row::kHasRowScale)
      sum *= Config::Row::rowScale(Shape::weightRow(
          context, Routing<Config>(context).expertOf(choice), passColumn + offset, isUp));
    return sum;
  }

  /// `residual` is for this thread's first output.
  static MPK_DEVICE void store(const TaskContext &context, U32 passColumn, float residual) {
    constexpr U32 kPerRow = (Config::kCombines ? 1 : Config::kTopK) * Shape::kPassColumns;
#pragma unroll 1
    for (U32 first = 0; first < context.step().rowCount * kPerRow; first += kThreads) {
      U32 output = first + context.thread;
      float next = loadResidual(context, passColumn, output + kThreads);
      U32 row = output / kPerRow;
      U32 offset = output % Shape::kPassColumns;
      if (row < context.step().rowCount && passColumn + offset < context.task.tile[0].end) {
        if constexpr (Config::kCombines)
          combine(context, row, passColumn, offset, residual);
        else
          gate(context, output / Shape::kPassColumns, passColumn, offset);
      }
      residual = next;
      ptx::syncWarp();
    }
  }

  static MPK_DEVICE void gate(const TaskContext &context, U32 choice, U32 passColumn, U32 offset) {
    storeElement<typename Config::Output>(
        context.row(kOutput, choice / Config::kTopK),
        choice % Config::kTopK * Shape::kRankPitch + passColumn + offset,
        Config::Activation::apply(total(context, choice, passColumn, offset, false)) *
            total(context, choice, passColumn, offset, true));
  }

  static MPK_DEVICE void combine(const TaskContext &context, U32 row, U32 passColumn, U32 offset,
                                 float residual) {
    float sum = 0;
#pragma unroll
    for (U32 rank = 0; rank < Config::kTopK; ++rank) {
      U32 choice = row * Config::kTopK + rank;
      sum = ptx::fma(total(context, choice, passColumn, offset, false),
                     Routing<Config>(context).weightOf(choice), sum);
    }
    storeElement<F32>(context.row(kOutput, row), passColumn + offset, sum + residual);
  }
};

} // namespace mpk::device

#endif
