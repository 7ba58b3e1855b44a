// The linear task in a network: output = finish(sum over k of left(row, k) * weight[column, k]),
// for a few rows and the columns of tile 0. `left` and `finish` are formulas.

#ifndef MPK_RUNTIME_DEVICE_TASKS_FORMULALINEAR_CUH
#define MPK_RUNTIME_DEVICE_TASKS_FORMULALINEAR_CUH

#include "runtime/device/tasks/Formula.cuh"
#include "runtime/device/tasks/Linear.cuh"

namespace mpk::device {

/// Stages the values of `left`, which the staged type holds exactly. They have no norm or scale.
template <typename Shape>
class FormulaActivations : public ActivationChunks<Shape> {
  using Config = typename Shape::Config;
  using Staged = typename Shape::Operand;
  static constexpr U32 kRows = Config::kFixedRows;
  /// The columns that a thread has in flight, for all rows.
  static constexpr U32 kBatch = smaller(16 / kRows, divideUp(Config::kChunkDepth, kThreads));

public:
  using ActivationChunks<Shape>::ActivationChunks;

  static constexpr bool kScalesFirst = false;
  static constexpr bool kScalesLast = false;
  static MPK_DEVICE float rescale(float sum, U32 /*row*/) { return sum; }

  MPK_DEVICE void stage(U32 firstDepth) const {
    Tensors<Config> tensors(this->context);
    U32 columns = this->chunkDepth();
    auto staged = Shape::activations(this->context, 0, columns);
#pragma unroll 1
    for (U32 first = this->context.thread; first < columns; first += kBatch * kThreads) {
      float values[kBatch][kRows];
      forEach([&](U32 i, U32 row) {
        U32 depth = firstDepth + first + i * kThreads;
        float value = Config::left(tensors, row, smaller(depth, Config::kDepth - 1));
        values[i][row] = depth < Config::kDepth ? value : 0;
      });
      forEach([&](U32 i, U32 row) {
        if (U32 column = first + i * kThreads; column < columns)
          store(staged, row, column, values[i][row]);
      });
    }
    ptx::syncWarp();
  }

private:
  template <typename Visit>
  static MPK_DEVICE void forEach(Visit visit) {
#pragma unroll
    for (U32 i = 0; i < kBatch * kRows; ++i)
      visit(i / kRows, i % kRows);
  }

  /// In a network, an infinity stays one.
  static MPK_DEVICE void store(SharedTile<Staged> staged, U32 row, U32 column, float value) {
    if constexpr (kSame<Staged, F16>)
      *reinterpret_cast<unsigned short *>(staged.address(row, column)) = bitsOfF16(value);
    else
      staged.store(row, column, value);
  }
};

template <typename Config>
class FormulaLinearTask {
  using Input = typename Config::Input;

  /// For a matrix whose rows are dense and aligned.
  struct Aligned : Config {
    using NormWeight = Absent;
    using NormBias = Absent;
    static constexpr U32 kGate = Config::kWeight;
    static constexpr U32 kRows = kRowTile;
    static constexpr U32 kTerms = 1;
    static constexpr bool kHasGate = false;
    static constexpr bool kIsStrided = false;
    static constexpr bool kIsPipelined = false;
    static constexpr U32 kPipelineTiles = 0;
  };

  /// A borrowed matrix is read where it lies, and so it may be transposed or start anywhere. Its
  /// sums have the same bits.
  struct Strided : Aligned {
    using Ring = NoRing;
    static constexpr U32 kStepsAhead = 1;
    static constexpr bool kIsStrided = true;
  };

  struct Epilogue {
    using Inputs = typename Config::Prepared;
    static constexpr bool kReadsOnlyConstants = Config::kFinishesWithConstants;

    static MPK_DEVICE Inputs load(const TaskContext &context, U32 row, U32 column) {
      return Config::prepare(Tensors<Config>(context), row, column);
    }

    template <typename Total>
    static MPK_DEVICE void store(const TaskContext &context, U32 row, U32 column,
                                 const Inputs &inputs, Total total) {
      Tensors<Config> tensors(context);
      tensors.store(row, column, Config::finish(tensors, inputs, total(false, 1)));
    }
  };

  template <typename Form>
  static MPK_DEVICE bool runAs(const TaskContext &context) {
    using Shape = LinearShape<Form, Input>;
    using Sums = typename Either<kSame<Input, F32>, Float32Sums<Shape, Config::kFixedRows>,
                                 TensorCoreSums<Shape>>::Type;
    return LinearBody<Shape, FormulaActivations<Shape>, Sums, Epilogue>(context,
                                                                        {0, Config::kFixedRows})
        .run();
  }

  static MPK_DEVICE bool isAligned(const TaskDescriptor &task) {
    return (U32(task.address[Config::kWeight]) | task.stride[Config::kWeight]) % 16 == 0 &&
           task.innerStride[0] == Config::Row::kColumnBytes;
  }

public:
  static constexpr U32 kSharedBytes = LinearShape<Aligned, Input>::layout().sharedBytes();

  static MPK_DEVICE TileStream stream(const TaskDescriptor &task, const Step & /*step*/) {
    using Shape = LinearShape<Aligned, Input>;
    auto tiles = TileStream::of<typename Config::Ring, typename Shape::Tile, Config::kDepth>(
        task, Config::kWeight, Config::kWeight, 8, Shape::kPassTiles);
    tiles.order.repeats = isAligned(task);
    return tiles;
  }

  static MPK_DEVICE bool run(const TaskContext &context) {
    return isAligned(context.task) ? runAs<Aligned>(context) : runAs<Strided>(context);
  }
};

} // namespace mpk::device

#endif
