// With x = norm(input), for the columns of tile 0:
//   output = activation(x weight^T + bias) + residual, or with a gate,
//   output = activation(x gate^T + gateBias) * (x weight^T + bias) + residual.
//
// LinearLayout.h defines the words used here.

#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEAR_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEAR_CUH

#include "runtime/device/tasks/LinearActivations.cuh"
#include "runtime/device/tasks/LinearEpilogue.cuh"
#include "runtime/device/tasks/LinearPipeline.cuh"
#include "runtime/device/tasks/LinearSums.cuh"
#include "runtime/device/tasks/LinearWeights.cuh"

namespace mpk::device {

/// Sizes, the work of each warp, and shared memory.
template <typename TaskConfig, typename Staged = typename TaskConfig::Operand>
struct LinearShape {
  using Config = TaskConfig;
  /// Of the activations in shared memory.
  using Operand = Staged;
  using Tile = WeightTile<Config, Config::kHasGate>;

  static constexpr bool kIsNormed = kPresent<typename Config::NormWeight>;

  static MPK_DEVICE constexpr LinearLayout layout() {
    return {.rows = Config::kRows,
            .depth = Config::kDepth,
            .stepDepth = Tile::kDepth,
            .operandBytes = Operand::kBytes,
            .terms = Config::kTerms,
            .slices = Config::kSlices,
            .stepsAhead = Config::kStepsAhead,
            .chunkDepth = Config::kChunkDepth,
            .isScaled = kIsNormed || kSame<Operand, F16>,
            .isCentred = kPresent<typename Config::NormBias>,
            .isPipelined = Config::kIsPipelined,
            .pipelineTiles = Config::kPipelineTiles};
  }

  static constexpr bool kIsWide = layout().isWide();
  static constexpr bool kHasPipeline = layout().hasPipeline();
  static constexpr U32 kPassTiles = layout().passTiles();
  static constexpr U32 kPassColumns = kPassTiles * Tile::kColumns;
  static constexpr U32 kIterationDepth = layout().iterationDepth();
  /// From one of a warp's k-steps to its next.
  static constexpr U32 kStepStride = Config::kSlices * Tile::kDepth;
  /// Whether the last iteration has k-steps past the end of a row.
  static constexpr bool kHasTail = Config::kDepth % kIterationDepth != 0;
  static_assert(Config::kChunkDepth % LinearLayout::kSpanDepth == 0 &&
                Config::kChunkDepth % kIterationDepth == 0);

  static MPK_DEVICE U32 tileOf(const TaskContext &context) {
    return context.warp() / Config::kSlices;
  }
  static MPK_DEVICE U32 sliceOf(const TaskContext &context) {
    return context.warp() % Config::kSlices;
  }
  static MPK_DEVICE U32 tileColumn(const TaskContext &context, U32 passColumn) {
    return passColumn + tileOf(context) * Tile::kColumns;
  }
  static MPK_DEVICE U32 sliceDepth(const TaskContext &context) {
    return sliceOf(context) * Tile::kDepth;
  }

  static MPK_DEVICE SharedTile<Operand> activations(const TaskContext &context, U32 term,
                                                    U32 columns) {
    return {context.shared + term * layout().termBytes(), layout().activationPitch(columns)};
  }
  static MPK_DEVICE SharedTile<F32> sums(const TaskContext &context, U32 slice) {
    return SharedTile<F32>{context.shared + layout().sumsOffset(), layout().sumsPitch()}.from(
        slice * Config::kRows, 0);
  }
  static MPK_DEVICE SharedTile<F32> statistics(const TaskContext &context) {
    return {context.shared + layout().statisticsOffset(), layout().statisticsPitch()};
  }
};

/// One run over the task's weights, for up to Config::kRows rows.
template <typename Shape, typename Activations = LinearActivations<Shape>,
          typename Sums = TensorCoreSums<Shape>,
          typename Epilogue = LinearEpilogue<typename Shape::Config>>
class LinearBody {
  using Config = typename Shape::Config;
  using Tile = typename Shape::Tile;
  using Row = typename Config::Row;
  /// PipelinedSums reads the ring itself.
  using Weights = typename Either<
      Shape::kHasPipeline, TaskContext,
      typename Either<Config::Ring::kExists, RingWeights<Shape>, DirectWeights<Shape>>::Type>::Type;
  using EpilogueInputs = typename Epilogue::Inputs;

public:
  /// Starts loading weights.
  MPK_DEVICE LinearBody(const TaskContext &context, RowBlock rows)
      : context(context), rows(rows), activations(context, rows), earlyInputs(loadEarlyInputs()),
        weights(context) {}

  MPK_DEVICE bool run() {
    // Reading the bounds again in each pass costs less than the registers to hold them.
    const Range &columns = context.task.tile[0];
    if constexpr (Shape::kIsNormed)
      activations.prefetchNormWeight();
    if (rows.first != 0)
      ptx::syncBlock();
    else if (!context.awaitInputs())
      return false;

    if constexpr (Activations::kScalesFirst)
      activations.measure();
#pragma unroll 1
    for (U32 column = columns.begin; column < columns.end; column += Shape::kPassColumns) {
      if constexpr (Shape::kHasPipeline)
        runPipelinedPass(column);
      else
        runPass(column, column == columns.begin);
    }
    return true;
  }

private:
  MPK_DEVICE void runPass(U32 passColumn, bool isFirst) {
    // A wide body has no registers to hold these through the main loop.
    EpilogueInputs inputs;
    if (Epilogue::kReadsOnlyConstants && isFirst)
      inputs = earlyInputs;
    else if constexpr (!Shape::kIsWide)
      inputs = loadEpilogueInputs(context, passColumn, context.thread);

    // Stage each chunk of the activations, and multiply by it.
    Sums sums;
    bool hasTile = Shape::tileColumn(context, passColumn) < context.task.tile[0].end;
#pragma unroll 1
    for (U32 depth = 0; depth < Config::kDepth; depth += activations.chunkDepth()) {
      if (isFirst || !activations.areResident()) {
        if (!isFirst || depth != 0)
          ptx::syncBlock();
        Activations(context.afresh(), rows).stage(depth);
        ptx::syncBlock();
      }
      if (isFirst && depth == 0)
        context.mark(Mark::Streaming);
      if (hasTile)
        multiplyChunk(sums, passColumn, depth);
    }

    // The slices' sums meet in shared memory.
    TaskContext late = context.afresh();
    if constexpr (Shape::kIsWide)
      inputs = loadEpilogueInputs(late, passColumn, late.thread);
    if constexpr (Activations::kScalesLast)
      if (isFirst)
        Activations(late, rows).findScales();
    if (Shape::kIsWide || !isFirst)
      ptx::syncBlock();
    if (hasTile)
      sums.store(Shape::sums(late, Shape::sliceOf(late)).from(0, Shape::tileOf(late) * kTileRows),
                 late.lane(), rows.count);
    ptx::syncBlock();
    late.mark(Mark::Streamed);
    EpilogueInputs ahead[] = {inputs};
    finishAll(late, passColumn, ahead);
  }

  MPK_DEVICE void runPipelinedPass(U32 passColumn) {
    // The buffers take the place of the last pass's sums.
    if (passColumn == context.task.tile[0].begin)
      context.mark(Mark::Streaming);
    else
      ptx::syncBlock();
    // Fewer rows are spread over more warps, which then hold each slot for less long.
    if (Config::kRows > kRowTile * Shape::layout().warpsInSlice() &&
        rows.count <= Config::kRows / 2)
      sumThroughPipelines<Config::kRows / 2>(passColumn);
    else
      sumThroughPipelines<Config::kRows>(passColumn);

    // Nothing that follows may be worked out early, and so take registers from the products.
    TaskContext late = context.afresh();
    rows.count = ptx::disguised(rows.count);
    EpilogueInputs ahead[smaller(divideUp(Config::kRows * Shape::kPassColumns, kThreads), 4)];
    U32 output = late.thread;
#pragma unroll
    for (EpilogueInputs &inputs : ahead) {
      inputs = loadEpilogueInputs(late, passColumn, output);
      output += kThreads;
    }
    ptx::syncWarp();
    if constexpr (Activations::kScalesLast)
      if (passColumn == late.task.tile[0].begin)
        Activations(late, rows).findScales();
    ptx::syncBlock();
    late.mark(Mark::Streamed);
    finishAll(late, passColumn, ahead);
  }

  template <U32 Rows>
  MPK_DEVICE void sumThroughPipelines(U32 passColumn) const {
    PipelinedSums<Shape, Rows> sums(context, passColumn);
    sums.multiply(context.afresh(), rows, passColumn == context.task.tile[0].begin);
    ptx::syncBlock();
    sums.store(context.afresh(), rows.count);
  }

  /// Each thread finishes whole outputs. `ahead` has the inputs of its first few.
  template <U32 Count>
  MPK_DEVICE void finishAll(const TaskContext &late, U32 passColumn,
                            EpilogueInputs (&ahead)[Count]) const {
#pragma unroll 1
    for (U32 output = late.thread; output < rows.count * Shape::kPassColumns; output += kThreads) {
      EpilogueInputs next = loadEpilogueInputs(late, passColumn, output + Count * kThreads);
      finish(late, passColumn, output, ahead[0]);
#pragma unroll
      for (U32 i = 1; i < Count; ++i)
        ahead[i - 1] = ahead[i];
      ahead[Count - 1] = next;
    }
    ptx::syncWarp();
  }

  /// The main loop.
  MPK_DEVICE void multiplyChunk(Sums &sums, U32 passColumn, U32 firstDepth) {
    U32 endDepth = smaller(firstDepth + activations.chunkDepth(), Config::kDepth);
    U32 sliceDepth = Shape::sliceDepth(context);
    auto staged = Shape::activations(context, 0, activations.chunkDepth())
                      .from(Sums::firstRowOf(context.lane(), rows.count),
                            Tile::activationDepthOf(context.lane()) + sliceDepth);
    weights.beginChunk();
#pragma unroll 1
    for (U32 depth = firstDepth; depth < endDepth; depth += Shape::kIterationDepth) {
      weights.beginIteration(passColumn, depth);
#pragma unroll
      for (U32 step = 0; step < Config::kStepsAhead; ++step) {
        const Tile &tile = weights.take(passColumn, depth, step);
        if (!Shape::kHasTail || depth + sliceDepth + step * Shape::kStepStride < Config::kDepth)
          multiplyStep(sums, tile, staged.from(0, step * Shape::kStepStride));
        weights.refill(step);
      }
      weights.endIteration(passColumn, depth);
      staged = staged.from(0, Shape::kIterationDepth);
    }
  }

  MPK_DEVICE void multiplyStep(Sums &sums, const Tile &tile,
                               SharedTile<typename Shape::Operand> staged) const {
    using Fragments = typename Tile::Fragments;
    // Direct loads keep the next k-steps' weights in registers too.
    constexpr U32 kUnrolled = Shape::kIsWide ? 1 : Config::Ring::kExists ? Tile::kFragments : 2;
    tile.template decode<kUnrolled>(context.lane(), [&](const Fragments &fragments, U32 index) {
      sums.add(fragments, staged.from(0, index * Fragments::kDepth), rows.count);
    });
  }

  /// Those of the first pass, if they need not wait for other tasks.
  MPK_DEVICE EpilogueInputs loadEarlyInputs() const {
    EpilogueInputs inputs = {};
    if constexpr (Epilogue::kReadsOnlyConstants) {
      inputs = loadEpilogueInputs(context, context.task.tile[0].begin, context.thread);
      ptx::syncWarp();
    }
    return inputs;
  }

  /// A pass's outputs are numbered row by row.
  MPK_DEVICE EpilogueInputs loadEpilogueInputs(const TaskContext &now, U32 passColumn,
                                               U32 output) const {
    U32 row = output / Shape::kPassColumns;
    U32 column = passColumn + output % Shape::kPassColumns;
    EpilogueInputs inputs = {};
    if (row < rows.count && column < now.task.tile[0].end)
      inputs = Epilogue::load(now, rows.first + row, column);
    return inputs;
  }

  MPK_DEVICE void finish(const TaskContext &late, U32 passColumn, U32 output,
                         const EpilogueInputs &inputs) const {
    U32 row = output / Shape::kPassColumns;
    U32 column = output % Shape::kPassColumns;
    if (passColumn + column >= late.task.tile[0].end)
      return;
    auto total = [&](bool isUp, float rowScale) {
      float sum = Shape::sums(late, 0)(row, Tile::rowOf(column, isUp));
#pragma unroll
      for (U32 slice = 1; slice < Config::kSlices; ++slice)
        sum += Shape::sums(late, slice)(row, Tile::rowOf(column, isUp));
      if constexpr (Row::kHasRowScale)
        sum *= rowScale;
      return Activations(late, rows).rescale(sum, row);
    };
    Epilogue::store(late, rows.first + row, passColumn + column, inputs, total);
  }

  const TaskContext &context;
  RowBlock rows;
  Activations activations;
  EpilogueInputs earlyInputs;
  Weights weights;
};

/// The task for Config::kFewestRows to kMaxRows rows. Split or float32 activations may not fit in
/// shared memory for all of those at once, and then it runs over its weights again.
template <typename Config>
struct LinearTask {
  using Shape = LinearShape<Config>;
  static constexpr U32 kSharedBytes = Shape::layout().sharedBytes();

  static MPK_DEVICE TileStream stream(const TaskDescriptor &task, const Step &step) {
    auto tiles = TileStream::of<typename Config::Ring, typename Shape::Tile, Config::kDepth>(
        task, Config::kHasGate ? Config::kGate : Config::kWeight, Config::kWeight,
        Config::kHasGate ? 0 : 8, Shape::kPassTiles);
    tiles.order.repeats = divideUp(rowCountOf<Config>(step), Config::kRows);
    return tiles;
  }

  static MPK_DEVICE bool run(const TaskContext &context) {
    U32 rows = context.rowCount<Config>();
    if (Config::kOnOutputRows && rows == 0)
      return context.awaitInputs();
    // These spare branches between tiles of rows, and the code to stage rows that never come.
    __builtin_assume(rows >= Config::kFewestRows);
    __builtin_assume(rows <= Config::kMaxRows);
    if constexpr (Config::kMaxRows <= Config::kRows) {
      return LinearBody<Shape>(context, {0, rows}).run();
    } else {
#pragma unroll 1
      for (U32 first = 0; first < rows; first += Config::kRows)
        if (!LinearBody<Shape>(context, {first, smaller(Config::kRows, rows - first)}).run())
          return false;
      return true;
    }
  }
};

/// For the output head. Its rows are the step's outputs, which do not choose the plan: a chunk of a
/// prompt has one at most. So it has a narrow and a wide layout in every plan.
template <typename Config>
struct OutputLinearTask {
  struct Narrow : Config {
    static constexpr U32 kMaxRows = kRowTile;
    static constexpr U32 kRows = kRowTile;
    static constexpr U32 kStepsAhead = Config::kNarrowStepsAhead;
    static constexpr U32 kChunkDepth = Config::kNarrowChunkDepth;
  };
  static constexpr U32 kSharedBytes =
      larger(LinearTask<Narrow>::kSharedBytes, LinearTask<Config>::kSharedBytes);

  static MPK_DEVICE TileStream stream(const TaskDescriptor &task, const Step &step) {
    TileStream tiles = LinearTask<Config>::stream(task, step);
    if (rowCountOf<Config>(step) <= kRowTile)
      tiles.order.passColumns = LinearShape<Narrow>::kPassColumns;
    return tiles;
  }

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (context.rowCount<Config>() > kRowTile)
      return LinearTask<Config>::run(context);
    return LinearTask<Narrow>::run(context);
  }
};

} // namespace mpk::device

#endif
