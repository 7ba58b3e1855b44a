// Half of a mixture of experts. A task takes the columns of tile 0 of every expert that is chosen,
// so neither its share of the work nor what it writes depends on the routing. For the expert e of
// each rank of a row, the first half gives
//   output[rank] = activation(input gate[e]^T) * (input up[e]^T),
// and the half that combines gives, summed in order of rank,
//   output = residual + sum of weight[rank] * (input[rank] down[e]^T).
//
// ExpertsLayout.h defines the words used here.

#ifndef MPK_RUNTIME_DEVICE_TASKS_EXPERTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EXPERTS_CUH

#include "runtime/device/tasks/ExpertRouting.cuh"
#include "runtime/device/tasks/ExpertWeights.cuh"

namespace mpk::device {

/// Sizes, the work of each warp, and shared memory.
template <typename TaskConfig>
struct ExpertsShape {
  using Config = TaskConfig;
  using Tile = WeightTile<Config, !Config::kCombines>;

  static MPK_DEVICE constexpr ExpertsLayout layout() {
    return {.experts = Config::kExperts,
            .topK = Config::kTopK,
            .rows = Config::kMaxRows,
            .passTiles = Config::kTiles,
            .slices = Config::kSlices};
  }

  static MPK_DEVICE constexpr U32 expertsAtOnce() {
    if constexpr (Config::Ring::kExists)
      return layout().expertsAtOnce(Config::Ring::kSlots);
    else
      return layout().expertsAtOnce();
  }

  static constexpr U32 kWarpsPerExpert = layout().warpsPerExpert();
  static constexpr U32 kPassColumns = Config::kTiles * Tile::kColumns;
  /// From one of a warp's k-steps to its next.
  static constexpr U32 kStepStride = Config::kSlices * Tile::kDepth;
  static constexpr U32 kIterationDepth = Config::kSteps * kStepStride;
  /// Whether the last iteration has k-steps past the end of a row.
  static constexpr bool kHasTail = Config::kDepth % kIterationDepth != 0;
  static constexpr U32 kRankPitch =
      ExpertsLayout::rankPitch(Config::kCombines ? Config::kDepth : Config::kWidth);
  /// An expert's gate comes before its up projection.
  static constexpr U32 kExpertRows = (Config::kCombines ? 1 : 2) * Config::kWidth;
  static_assert(kWarps % kWarpsPerExpert == 0);

  static MPK_DEVICE U32 tileOf(const TaskContext &context) {
    return context.warp() % kWarpsPerExpert / Config::kSlices;
  }
  static MPK_DEVICE U32 sliceOf(const TaskContext &context) {
    return context.warp() % Config::kSlices;
  }
  static MPK_DEVICE U32 sliceDepth(const TaskContext &context) {
    return sliceOf(context) * Tile::kDepth;
  }

  static MPK_DEVICE U64 weightRow(const TaskContext &context, U32 expert, U32 column, bool isUp) {
    return context.row(Config::kWeight, expert * kExpertRows +
                                            (!Config::kCombines && isUp ? Config::kWidth : 0) +
                                            column);
  }

  /// A row for each assignment.
  static MPK_DEVICE SharedTile<F32> sums(const TaskContext &context, U32 tile, U32 slice) {
    return SharedTile<F32>{context.shared + layout().sumsOffset(), layout().sumsPitch()}.from(
        0, (tile * Config::kSlices + slice) * kTileRows);
  }
};

/// One warp's product of its slice of an expert's tile with all the rows that chose that expert, so
/// that they share one reading of its weights. Those rows differ from warp to warp, so they are not
/// staged: each iteration loads them. Between iterations their sums wait in shared memory.
template <typename Shape>
class ExpertProduct {
  using Config = typename Shape::Config;
  using Tile = typename Shape::Tile;
  using Fragments = typename Tile::Fragments;

  static constexpr U32 kLaneDepth = Fragments::kDepth / 4;
  using Input = Vector<typename Config::Input, kLaneDepth>;
  /// Wider activations are loaded as they are needed, for want of registers.
  static constexpr bool kLoadsAhead = Input::kWords == 4;

public:
  MPK_DEVICE ExpertProduct(const TaskContext &context, U32 expert)
      : context(context), routing(context), count(routing.listAssignments(expert)) {}

  template <typename Weights>
  MPK_DEVICE void run(Weights weights) const {
#pragma unroll 1
    for (U32 depth = 0; depth < Config::kDepth; depth += Shape::kIterationDepth) {
      weights.request(depth);
#pragma unroll 1
      for (U32 first = 0; first < count; first += kRowTile)
        multiply(weights, depth, first);
      weights.release(depth);
    }
  }

private:
  /// One iteration, for the eight assignments from `first` on.
  template <typename Weights>
  MPK_DEVICE void multiply(Weights &weights, U32 depth, U32 first) const {
    U32 ownDepth = depth + Shape::sliceDepth(context);
    U64 row = inputRow(first);
    Input ahead[Config::kSteps * Tile::kFragments];
    if constexpr (kLoadsAhead)
#pragma unroll
      for (U32 i = 0; i < Config::kSteps * Tile::kFragments; ++i)
        ahead[i] = loadInput(row, ownDepth, i / Tile::kFragments, i % Tile::kFragments);
    Accumulator sum = {};
    if (depth != 0)
      forEachSum(sum, first, [](float &own, float shared) { own = shared; });

    weights.await(depth);
#pragma unroll
    for (U32 step = 0; step < Config::kSteps; ++step) {
      if (Shape::kHasTail && ownDepth + step * Shape::kStepStride >= Config::kDepth)
        break;
      weights.take(depth, step)
          .template decode<kLoadsAhead ? Tile::kFragments : 1>(
              context.lane(), [&](const Fragments &fragments, U32 index) {
                if constexpr (kLoadsAhead)
                  accumulate(sum, fragments, ahead[step * Tile::kFragments + index]);
                else
                  accumulate(sum, fragments, loadInput(row, ownDepth, step, index));
              });
    }
    forEachSum(sum, first, [](float own, float &shared) { shared = own; });
  }

  template <typename Visit>
  MPK_DEVICE void forEachSum(Accumulator &sum, U32 first, Visit visit) const {
    auto shared = Shape::sums(context, Shape::tileOf(context), Shape::sliceOf(context));
    sum.forEachColumn(context.lane(), [&](U32 weightRow, U32 index, float &upper, float &lower) {
      if (first + index < count) {
        auto own = shared.from(routing.listed(first + index), weightRow);
        visit(upper, own(0, 0));
        visit(lower, own(0, 8));
      }
    });
    ptx::syncWarp();
  }

  /// Lanes past the last assignment repeat it, into sums that are never stored.
  MPK_DEVICE U64 inputRow(U32 first) const {
    U32 assignment = routing.listed(smaller(first + quadOf(context.lane()), count - 1));
    U32 rank = Config::kCombines ? assignment % Config::kTopK : 0;
    return context.row(Config::kInput, assignment / Config::kTopK) +
           rank * Shape::kRankPitch * Config::Input::kBytes;
  }

  MPK_DEVICE Input loadInput(U64 row, U32 depth, U32 step, U32 index) const {
    U32 first = depth + Tile::activationDepthOf(context.lane());
    U32 offset = step * Shape::kStepStride + index * Fragments::kDepth;
    if constexpr (Shape::kHasTail) {
      Input input = Input::template loadWithin<Config::kDepth>(row, first + offset);
      ptx::syncWarp();
      return input;
    } else {
      return Input::load(row + first * Config::Input::kBytes + offset * Config::Input::kBytes);
    }
  }

  static MPK_DEVICE void accumulate(Accumulator &sum, const Fragments &weights,
                                    const Input &input) {
    using Activations = typename Fragments::Activations;
    float rest[kLaneDepth];
#pragma unroll
    for (U32 i = 0; i < kLaneDepth; ++i)
      rest[i] = input[i];
    weights.multiply(sum, [&](U32 /*term*/) {
      if constexpr (Config::Input::kBytes == 2)
        return Activations{input.bits};
      else
        return Activations::takeTerm(rest);
    });
  }

  TaskContext context;
  Routing<Shape> routing;
  /// Of the expert's assignments.
  U32 count;
};

template <typename Config>
struct ExpertsTask {
  using Shape = ExpertsShape<Config>;
  using Tile = typename Shape::Tile;
  using Ring = typename Config::Ring;
  static constexpr U32 kSharedBytes = Shape::layout().sharedBytes();

  static MPK_DEVICE TileStream stream(const TaskDescriptor &task, const Step & /*step*/) {
    auto tiles = TileStream::of<Ring, Tile, Config::kDepth>(task, Config::kWeight, Config::kWeight,
                                                            Config::kCombines ? 8 : Config::kWidth,
                                                            Config::kTiles);
    tiles.order.matrixRows = Shape::kExpertRows;
    tiles.order.matricesAtOnce = Shape::expertsAtOnce();
    tiles.order.reusesSelection = reusesRouting(task);
    return tiles;
  }

  static MPK_DEVICE bool run(const TaskContext &context) {
    bool routes = !reusesRouting(context.task);
    if (routes)
      Routing<Shape>(context).clear();
    if (!context.awaitInputs())
      return false;
    if (routes) {
      Routing<Shape>(context).choose();
      ptx::syncBlock();
      Routing<Shape>(context).publish();
    }
    if constexpr (Config::kCombines)
      Routing<Shape>(context).weigh();
    context.mark(Mark::Streaming);

    Range columns = context.task.tile[0];
#pragma unroll 1
    for (U32 column = columns.begin; column < columns.end; column += Shape::kPassColumns) {
      if (column != columns.begin)
        ptx::syncBlock();
      float residual = loadResidual(context.afresh(), column, context.thread);
      if constexpr (Ring::kExists)
        multiplyFromRing(context.afresh(), column);
      else
        multiplyDirectly(context.afresh(), column);
      ptx::syncBlock();
      context.mark(Mark::Streamed);
      finish(context.afresh(), column, residual);
    }
    return true;
  }

private:
  // The experts in use are dealt to the warps in turn, in rising order.

  static MPK_DEVICE void multiplyDirectly(const TaskContext &context, U32 passColumn) {
    U32 tileColumn = passColumn + Shape::tileOf(context) * Tile::kColumns;
    if (tileColumn >= context.task.tile[0].end)
      return;
#pragma unroll 1
    for (U32 place = context.warp() / Shape::kWarpsPerExpert;; place += Shape::expertsAtOnce()) {
      U32 expert = Routing<Shape>(context.afresh()).usedExpert(place);
      if (expert == Config::kExperts)
        return;
      TaskContext now = context.afresh();
      ExpertProduct<Shape> product(now, expert);
      product.run(DirectExpertWeights<Shape>(now, expert, tileColumn));
    }
  }

  /// It finds its slots by the order that TileOrder describes.
  static MPK_DEVICE void multiplyFromRing(const TaskContext &context, U32 passColumn) {
    using Weights = RingExpertWeights<Shape>;
    Ring ring = Ring::below(context.shared);
    U32 used = ring.countSelected(context.lane());
    U32 tiles =
        smaller(divideUp(context.task.tile[0].end - passColumn, Tile::kColumns), Config::kTiles);
    U32 first = ring.reserve(used * tiles * Weights::kSlotsPerTile, context.warp(), context.lane());
    U32 inBatch = context.warp() / Shape::kWarpsPerExpert;
    U32 tile = Shape::tileOf(context);
    if (tile >= tiles || inBatch >= Shape::expertsAtOnce())
      return;
#pragma unroll 1
    for (U32 done = 0; done + inBatch < used; done += Shape::expertsAtOnce()) {
      TaskContext now = context.afresh();
      ExpertProduct<Shape> product(now, Routing<Shape>(now).usedExpert(done + inBatch));
      product.run(
          Weights(now, Ring::after(first, (done * Weights::kSlotsPerTile + inBatch) * tiles + tile),
                  smaller(used - done, Shape::expertsAtOnce()) * tiles,
                  passColumn + tile * Tile::kColumns));
    }
  }

  static MPK_DEVICE float loadResidual(const TaskContext &context, U32 passColumn, U32 output) {
    U32 row = output / Shape::kPassColumns;
    U32 column = passColumn + output % Shape::kPassColumns;
    float residual = 0;
    if (Config::kHasResidual && row < context.step().rowCount && column < context.task.tile[0].end)
      residual = loadElement<F32>(context.row(Config::kResidual, row), column);
    ptx::syncWarp();
    return residual;
  }

  /// Each thread finishes whole outputs. `residual` is for its first.
  static MPK_DEVICE void finish(const TaskContext &context, U32 passColumn, float residual) {
    constexpr U32 kPerRow = (Config::kCombines ? 1 : Config::kTopK) * Shape::kPassColumns;
#pragma unroll 1
    for (U32 first = 0; first < context.step().rowCount * kPerRow; first += kThreads) {
      U32 output = first + context.thread;
      float next = loadResidual(context, passColumn, output + kThreads);
      U32 row = output / kPerRow;
      U32 column = output % Shape::kPassColumns;
      if (row < context.step().rowCount && passColumn + column < context.task.tile[0].end) {
        if constexpr (Config::kCombines)
          combine(context, row, passColumn, column, residual);
        else
          gate(context, output / Shape::kPassColumns, passColumn, column);
      }
      residual = next;
      ptx::syncWarp();
    }
  }

  static MPK_DEVICE float total(const TaskContext &context, U32 assignment, U32 passColumn,
                                U32 column, bool isUp) {
    U32 tile = column / Tile::kColumns;
    U32 weightRow = Tile::rowOf(column % Tile::kColumns, isUp);
    float sum = Shape::sums(context, tile, 0)(assignment, weightRow);
#pragma unroll
    for (U32 slice = 1; slice < Config::kSlices; ++slice)
      sum += Shape::sums(context, tile, slice)(assignment, weightRow);
    if constexpr (Config::Row::kHasRowScale)
      sum *= Config::Row::rowScale(Shape::weightRow(
          context, Routing<Shape>(context).expertOf(assignment), passColumn + column, isUp));
    return sum;
  }

  static MPK_DEVICE void gate(const TaskContext &context, U32 assignment, U32 passColumn,
                              U32 column) {
    storeElement<typename Config::Output>(
        context.row(Config::kOutput, assignment / Config::kTopK),
        assignment % Config::kTopK * Shape::kRankPitch + passColumn + column,
        Config::Activation::apply(total(context, assignment, passColumn, column, false)) *
            total(context, assignment, passColumn, column, true));
  }

  static MPK_DEVICE void combine(const TaskContext &context, U32 row, U32 passColumn, U32 column,
                                 float residual) {
    float sum = 0;
#pragma unroll
    for (U32 rank = 0; rank < Config::kTopK; ++rank) {
      U32 assignment = row * Config::kTopK + rank;
      sum = ptx::fma(total(context, assignment, passColumn, column, false),
                     Routing<Shape>(context).weightOf(assignment), sum);
    }
    storeElement<F32>(context.row(Config::kOutput, row), passColumn + column, sum + residual);
  }
};

} // namespace mpk::device

#endif
