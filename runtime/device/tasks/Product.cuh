#ifndef MPK_RUNTIME_DEVICE_TASKS_PRODUCT_CUH
#define MPK_RUNTIME_DEVICE_TASKS_PRODUCT_CUH

#include "runtime/device/tasks/Formula.cuh"
#include "runtime/device/tasks/ProductTerms.cuh"

namespace mpk::device {

template <typename Config>
using ProductTerms = typename Either<Config::kSplitsFactors, SplitIntoBf16, RoundedToTf32>::Type;

/// One operand of a product on its way from memory, through registers, to shared memory. A *line*
/// is a row of the left operand or a column of the right. The elements of one word lie kChunkWords
/// apart in depth, so that each load of a warp is of neighbours.
template <typename Config, U32 Lines, bool AlongDepth>
class ProductStage {
  using Terms = ProductTerms<Config>;
  static constexpr U32 kChunkWords = Config::kChunk / Terms::kDepths;
  static constexpr U32 kPlaces = Lines * kChunkWords;
  static constexpr U32 kEach = divideUp(kPlaces, kThreads);
  /// Either pitch spreads a fragment's loads over all banks.
  static constexpr U32 kPitch = AlongDepth ? kChunkWords + 4 : Lines | 8;
  static constexpr U32 kTermWords = (AlongDepth ? Lines : kChunkWords) * kPitch;

public:
  static constexpr U32 kWords = Terms::kTerms * kTermWords;

  MPK_DEVICE ProductStage(U32 *shared, U32 thread) : shared(shared), thread(thread) {}

  /// Lines past the end repeat the last, and their results are dropped. Depths past it are zero.
  template <bool IsAlwaysFull, typename Element>
  MPK_DEVICE void fetch(Range lines, U32 firstDepth, Element element) {
    forEach(thread, [&](U32 i, U32 line, U32 word) {
      line = IsAlwaysFull ? lines.begin + line : smaller(lines.begin + line, lines.end - 1);
#pragma unroll
      for (U32 part = 0; part < Terms::kDepths; ++part) {
        U32 depth = firstDepth + word + part * kChunkWords;
        held[i][part] = Config::kDepth % Config::kChunk == 0 || depth < Config::kDepth
                            ? element(line, depth)
                            : 0.0F;
      }
    });
  }

  MPK_DEVICE void share() const {
    // Derived anew, the addresses take no registers while a chunk is multiplied.
    forEach(Terms::kTerms > 1 ? ptx::threadIndex() : thread, [&](U32 i, U32 line, U32 word) {
      U32 terms[Terms::kTerms];
      Terms::split(held[i], terms);
#pragma unroll
      for (U32 term = 0; term < Terms::kTerms; ++term)
        at(term, line, word) = terms[term];
    });
  }

  MPK_DEVICE U32 &at(U32 term, U32 line, U32 word) const {
    return shared[term * kTermWords + (AlongDepth ? line * kPitch + word : word * kPitch + line)];
  }

private:
  /// Neighbouring threads take elements that are neighbours in memory.
  template <typename Action>
  static MPK_DEVICE void forEach(U32 thread, Action action) {
    constexpr U32 kRun = AlongDepth ? kChunkWords : Lines;
#pragma unroll
    for (U32 i = 0; i < kEach; ++i) {
      U32 index = thread + i * kThreads;
      U32 inner = (kThreads % kRun == 0 ? thread : index) % kRun;
      U32 outer = kThreads % kRun == 0 ? thread / kRun + i * (kThreads / kRun) : index / kRun;
      if (index < kPlaces)
        action(i, AlongDepth ? outer : inner, AlongDepth ? inner : outer);
    }
  }

  U32 *shared;
  U32 thread;
  float held[kEach][Terms::kDepths] = {};
};

/// finish(sum over k of left(batch, row, k) * right(batch, column, k)) on tensor cores, where all
/// three are formulas: so a convolution, a transposed or a quantised operand, a bias and an
/// activation cost no pass of their own. Tile 0 counts blocks of rows, batch after batch, and tile
/// 1 blocks of columns. The warps that a small block leaves over split the depth.
template <typename Config>
class ProductTask {
  static constexpr U32 kRowFragments = Config::kRowFragments;
  static constexpr U32 kColumnFragments = Config::kColumnFragments;
  static constexpr U32 kBlockRows = Config::kRowWarps * kRowFragments * 16;
  static constexpr U32 kBlockColumns = Config::kColumnWarps * kColumnFragments * 8;
  static constexpr U32 kSlices = kWarps / (Config::kRowWarps * Config::kColumnWarps);
  static constexpr U32 kSumsPitch = kBlockColumns | 8;

  using Terms = ProductTerms<Config>;
  using Operand = typename Terms::Operand;
  static constexpr U32 kSteps = Config::kChunk / (8 * Terms::kDepths);
  static_assert(kSteps * 8 * Terms::kDepths == Config::kChunk, "a chunk is whole steps");
  static_assert(kSteps < kSlices || kSteps % kSlices == 0, "slices take equal shares, or none");

  using Left = ProductStage<Config, kBlockRows, Config::kLeftAlongDepth>;
  using Right = ProductStage<Config, kBlockColumns, Config::kRightAlongDepth>;

public:
  static constexpr U32 kSharedBytes =
      4 * larger(Left::kWords + Right::kWords, kSlices * kBlockRows * kSumsPitch);

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    constexpr U32 kBlocksInBatch = divideUp(Config::kRows, Config::kRowsInBlock);
#pragma unroll 1
    for (U32 down = context.task.tile[0].begin; down < context.task.tile[0].end; ++down)
#pragma unroll 1
      for (U32 across = context.task.tile[1].begin; across < context.task.tile[1].end; ++across) {
        U32 row = down % kBlocksInBatch * Config::kRowsInBlock;
        U32 column = across * kBlockColumns;
        Block block{down / kBlocksInBatch,
                    {row, smaller(row + Config::kRowsInBlock, Config::kRows)},
                    {column, smaller(column + kBlockColumns, Config::kColumns)}};
        multiply(context.afresh(), block);
        finish(context.afresh(), block);
      }
    return true;
  }

private:
  struct Block {
    U32 batch;
    Range rows;
    Range columns;
  };

  using Sums = Accumulator[kColumnFragments][kRowFragments];

  /// Where a warp's first fragments are.
  struct Place {
    U32 slice;
    U32 row;
    U32 column;
    U32 lane;

    explicit MPK_DEVICE Place(const TaskContext &context)
        : slice(context.warp() % kSlices),
          row(context.warp() / kSlices / Config::kColumnWarps * kRowFragments * 16),
          column(context.warp() / kSlices % Config::kColumnWarps * kColumnFragments * 8),
          lane(context.lane()) {}
  };

  static MPK_DEVICE SharedTile<F32> sumsOf(const TaskContext &context, U32 slice) {
    return SharedTile<F32>{context.shared, kSumsPitch * sizeof(float)}.from(slice * kBlockRows, 0);
  }

  static MPK_DEVICE void meet() {
    ptx::syncWarp();
    ptx::syncBlock();
  }

  /// Leaves each slice's sums in shared memory.
  static MPK_DEVICE void multiply(const TaskContext &context, Block block) {
    Tensors<Config> tensors(context);
    auto *shared = reinterpret_cast<U32 *>(context.shared);
    Left left(shared, context.thread);
    Right right(shared + Left::kWords, context.thread);
    Place place(context);
    Sums sums = {};
    // One chunk is on its way while the one before is multiplied.
#pragma unroll 1
    for (U32 depth = 0; depth < Config::kDepth + Config::kChunk; depth += Config::kChunk) {
      if (depth < Config::kDepth) {
        left.template fetch<Config::kRowsInBlock == kBlockRows && Config::kRows % kBlockRows == 0>(
            block.rows, depth,
            [&](U32 row, U32 k) { return Config::left(tensors, block.batch, row, k); });
        right.template fetch<Config::kColumns % kBlockColumns == 0>(
            block.columns, depth,
            [&](U32 column, U32 k) { return Config::right(tensors, block.batch, column, k); });
        ptx::syncWarp();
      }
      if (depth != 0 && (kSteps >= kSlices || place.slice < kSteps))
        multiplyChunk(sums, left, right, place);
      meet();
      if (depth < Config::kDepth) {
        left.share();
        right.share();
        meet();
      }
    }
    shareSums(context, sums, place);
    meet();
  }

  static MPK_DEVICE void multiplyChunk(Sums &sums, const Left &left, const Right &right,
                                       Place place) {
    constexpr U32 kUnrolled = 2 / Terms::kDepths;
#pragma unroll kUnrolled
    for (U32 step = 0; step < divideUp(kSteps, kSlices); ++step) {
      U32 k = (step * kSlices + place.slice) * 8 + inQuad(place.lane);
      FragmentA<Operand> a[kRowFragments][Terms::kTerms];
#pragma unroll
      for (U32 down = 0; down < kRowFragments; ++down) {
        U32 first = place.row + quadOf(place.lane) + down * 16;
#pragma unroll
        for (U32 term = 0; term < Terms::kTerms; ++term)
          a[down][term] = FragmentA<Operand>::gather(
              [&](U32 row, U32 word) { return left.at(term, first + row, k + word); });
      }
#pragma unroll
      for (U32 across = 0; across < kColumnFragments; ++across) {
        U32 column = place.column + across * 8 + quadOf(place.lane);
        FragmentB<Operand> b[Terms::kTerms];
#pragma unroll
        for (U32 term = 0; term < Terms::kTerms; ++term)
          b[term] = FragmentB<Operand>::gather(
              [&](U32 word) { return right.at(term, column, k + word); });
        Terms::accumulate(sums[across], a, b);
      }
    }
  }

  static MPK_DEVICE void shareSums(const TaskContext &context, Sums &sums, Place place) {
    SharedTile<F32> shared = sumsOf(context, place.slice).from(place.row, place.column);
#pragma unroll
    for (U32 down = 0; down < kRowFragments; ++down)
#pragma unroll
      for (U32 across = 0; across < kColumnFragments; ++across)
        sums[across][down].store(shared.from(down * 16, across * 8), place.lane);
  }

  /// The next block meets before it writes to shared memory.
  static MPK_DEVICE void finish(const TaskContext &context, Block block) {
    Tensors<Config> tensors(context);
#pragma unroll 1
    for (U32 index = context.thread; index < kBlockRows * kBlockColumns; index += kThreads) {
      U32 row = block.rows.begin + index / kBlockColumns;
      U32 column = block.columns.begin + index % kBlockColumns;
      if (row >= block.rows.end || column >= block.columns.end)
        continue;
      SharedTile<F32> parts = sumsOf(context, 0).from(index / kBlockColumns, index % kBlockColumns);
      float sum = parts(0, 0);
#pragma unroll
      for (U32 slice = 1; slice < kSlices; ++slice)
        sum += parts(slice * kBlockRows, 0);
      tensors.store(block.batch * Config::kRows + row, column,
                    Config::finish(tensors, block.batch, row, column, sum));
    }
    ptx::syncWarp();
  }
};

} // namespace mpk::device

#endif
