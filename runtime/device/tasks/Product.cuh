#ifndef MPK_RUNTIME_DEVICE_TASKS_PRODUCT_CUH
#define MPK_RUNTIME_DEVICE_TASKS_PRODUCT_CUH

#include "runtime/device/tasks/Formula.cuh"

namespace mpk::device {

/// One operand of a product on its way from memory, through registers, to shared memory. A *line*
/// is a row of the left operand or a column of the right.
template <typename Config, U32 Lines, bool AlongDepth>
class ProductStage {
  static constexpr U32 kElements = Lines * Config::kChunk;
  static constexpr U32 kEach = divideUp(kElements, kThreads);
  /// Either pitch spreads a fragment's loads over all banks.
  static constexpr U32 kPitch = AlongDepth ? Config::kChunk + 4 : Lines | 8;

public:
  static constexpr U32 kFloats = (AlongDepth ? Lines : Config::kChunk) * kPitch;

  MPK_DEVICE ProductStage(float *shared, U32 thread) : shared(shared), thread(thread) {}

  /// Lines past the end repeat the last, and their results are dropped. Depths past it are zero.
  template <bool IsAlwaysFull, typename Element>
  MPK_DEVICE void fetch(Range lines, U32 firstDepth, Element element) {
    forEach([&](U32 i, U32 line, U32 depth) {
      line = IsAlwaysFull ? lines.begin + line : smaller(lines.begin + line, lines.end - 1);
      depth += firstDepth;
      held[i] = Config::kDepth % Config::kChunk == 0 || depth < Config::kDepth
                    ? element(line, depth)
                    : 0.0F;
    });
  }

  MPK_DEVICE void share() const {
    forEach([&](U32 i, U32 line, U32 depth) {
      // The least float32, a common mask, would round to an infinity.
      constexpr float kLargestTf32 = 0x1.ffcp127F;
      float value = isFinite(ptx::asBits(held[i]))
                        ? fmaxf(fminf(held[i], kLargestTf32), -kLargestTf32)
                        : held[i];
      at(line, depth) = Config::kPrecise ? value : ptx::asFloat(ptx::roundToTf32(value));
    });
  }

  MPK_DEVICE U32 bits(U32 line, U32 depth) const { return ptx::asBits(at(line, depth)); }

private:
  MPK_DEVICE float &at(U32 line, U32 depth) const {
    return shared[AlongDepth ? line * kPitch + depth : depth * kPitch + line];
  }

  /// Neighbouring threads take elements that are neighbours in memory.
  template <typename Action>
  MPK_DEVICE void forEach(Action action) const {
    constexpr U32 kRun = AlongDepth ? Config::kChunk : Lines;
#pragma unroll
    for (U32 i = 0; i < kEach; ++i) {
      U32 index = thread + i * kThreads;
      U32 inner = (kThreads % kRun == 0 ? thread : index) % kRun;
      U32 outer = kThreads % kRun == 0 ? thread / kRun + i * (kThreads / kRun) : index / kRun;
      if (index < kElements)
        action(i, AlongDepth ? outer : inner, AlongDepth ? inner : outer);
    }
  }

  float *shared;
  U32 thread;
  float held[kEach] = {};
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
  static_assert(Config::kChunk % (8 * kSlices) == 0, "each slice takes whole steps of a chunk");

  using Left = ProductStage<Config, kBlockRows, Config::kLeftAlongDepth>;
  using Right = ProductStage<Config, kBlockColumns, Config::kRightAlongDepth>;

public:
  static constexpr U32 kSharedBytes =
      4 * larger(Left::kFloats + Right::kFloats, kSlices * kBlockRows * kSumsPitch);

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

  /// The products of the operands' lower terms are kept apart, since an infinity makes them NaN.
  struct Sums {
    float main[kRowFragments][kColumnFragments][4];
    float rest[kRowFragments][kColumnFragments][4];
  };

  /// Where a lane's elements of its warp's first fragments are.
  struct Lane {
    U32 slice;
    U32 row;
    U32 firstColumn;
    U32 group;
    U32 inGroup;

    explicit MPK_DEVICE Lane(const TaskContext &context)
        : slice(context.warp() % kSlices),
          row(context.warp() / kSlices / Config::kColumnWarps * kRowFragments * 16 +
              context.lane() / 4),
          firstColumn(context.warp() / kSlices % Config::kColumnWarps * kColumnFragments * 8),
          group(context.lane() / 4), inGroup(context.lane() % 4) {}
  };

  static MPK_DEVICE void meet() {
    ptx::syncWarp();
    ptx::syncBlock();
  }

  /// Leaves each slice's sums in shared memory.
  static MPK_DEVICE void multiply(const TaskContext &context, Block block) {
    Tensors<Config> tensors(context);
    auto *shared = reinterpret_cast<float *>(context.shared);
    Left left(shared, context.thread);
    Right right(shared + Left::kFloats, context.thread);
    Lane lane(context);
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
      if (depth != 0)
        multiplyChunk(sums, left, right, lane);
      meet();
      if (depth < Config::kDepth) {
        left.share();
        right.share();
        meet();
      }
    }
    shareSums(shared, sums, lane);
    meet();
  }

  static MPK_DEVICE void multiplyChunk(Sums &sums, const Left &left, const Right &right,
                                       Lane lane) {
#pragma unroll 2
    for (U32 step = 0; step < Config::kChunk / (8 * kSlices); ++step) {
      U32 k = (step * kSlices + lane.slice) * 8 + lane.inGroup;
#pragma unroll
      for (U32 down = 0; down < kRowFragments; ++down) {
        U32 row = lane.row + down * 16;
        Words<4> a = {{left.bits(row, k), left.bits(row + 8, k), left.bits(row, k + 4),
                       left.bits(row + 8, k + 4)}};
#pragma unroll
        for (U32 across = 0; across < kColumnFragments; ++across) {
          U32 column = lane.firstColumn + across * 8 + lane.group;
          Words<2> b = {{right.bits(column, k), right.bits(column, k + 4)}};
          if constexpr (Config::kPrecise) {
            Tf32Terms<4> x(a);
            Tf32Terms<2> y(b);
            F32::mma(sums.rest[down][across], x.low, y.high);
            F32::mma(sums.rest[down][across], x.high, y.low);
            F32::mma(sums.main[down][across], x.high, y.high);
          } else {
            F32::mma(sums.main[down][across], a, b);
          }
        }
      }
    }
  }

  static MPK_DEVICE void shareSums(float *shared, const Sums &sums, Lane lane) {
    shared +=
        (lane.slice * kBlockRows + lane.row) * kSumsPitch + lane.firstColumn + lane.inGroup * 2;
#pragma unroll
    for (U32 down = 0; down < kRowFragments; ++down)
#pragma unroll
      for (U32 across = 0; across < kColumnFragments; ++across)
#pragma unroll
        for (U32 i = 0; i < 4; ++i) {
          float sum = sums.main[down][across][i];
          if (Config::kPrecise && isFinite(ptx::asBits(sum)))
            sum += sums.rest[down][across][i];
          shared[(down * 16 + i / 2 * 8) * kSumsPitch + across * 8 + i % 2] = sum;
        }
  }

  /// The next block meets before it writes to shared memory.
  static MPK_DEVICE void finish(const TaskContext &context, Block block) {
    Tensors<Config> tensors(context);
    const auto *shared = reinterpret_cast<const float *>(context.shared);
#pragma unroll 1
    for (U32 index = context.thread; index < kBlockRows * kBlockColumns; index += kThreads) {
      U32 row = block.rows.begin + index / kBlockColumns;
      U32 column = block.columns.begin + index % kBlockColumns;
      if (row >= block.rows.end || column >= block.columns.end)
        continue;
      const float *part = shared + index / kBlockColumns * kSumsPitch + index % kBlockColumns;
      float sum = *part;
#pragma unroll
      for (U32 slice = 1; slice < kSlices; ++slice)
        sum += part[slice * kBlockRows * kSumsPitch];
      tensors.store(block.batch * Config::kRows + row, column,
                    Config::finish(tensors, block.batch, row, column, sum));
    }
    ptx::syncWarp();
  }
};

} // namespace mpk::device

#endif
