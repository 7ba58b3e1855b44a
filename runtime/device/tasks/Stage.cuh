#ifndef MPK_RUNTIME_DEVICE_TASKS_STAGE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_STAGE_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// Writes a prompt's rows once, as the products after it take them: normalised, in the order of the
/// matrix's columns, and split into kTerms that each fill kTermWidth columns. Rows of f16 without a
/// norm are divided by their rms, which goes to `factors`. With no terms, it is a plain norm of
/// whole rows, plus a residual.
template <typename Config>
class StageTask {
public:
  static constexpr U32 kSharedBytes = kWarps * sizeof(float);

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    Range rows = context.ownRows(context.rowCount<Config>() * Config::kCopies);
#pragma unroll 1
    for (U32 first = rows.begin; first < rows.end; first += kThreads / kRowThreads) {
      U32 row = first + context.thread / kRowThreads;
      StageTask(context, row, row < rows.end).stage();
    }
    return true;
  }

private:
  using Input = Vector<typename Config::Input, 8>;
  using Output = typename Config::Output;
  static constexpr U32 kRowThreads = 4 * kWarpSize;
  static constexpr U32 kDepth = Config::kDepth;
  static constexpr bool kIsNormed = kPresent<typename Config::NormWeight>;
  static constexpr bool kIsCentred = kPresent<typename Config::NormBias>;

  struct Loaded {
    Input input;
    Vector<typename Config::NormWeight, 8> weight;
    Vector<typename Config::NormBias, 8> bias;
    Vector<F32, 8> residual;
  };

  MPK_DEVICE StageTask(const TaskContext &context, U32 row, bool hasRow)
      : context(context), row(row), hasRow(hasRow),
        source(context.row(Config::kInput, hasRow ? context.inputRow<Config>(row) : 0)) {}

  /// In batches whose loads are all in flight together.
  template <U32 Width, U32 MostAtOnce, typename Load, typename Use>
  MPK_DEVICE void forEachOctet(Load load, Use use) const {
    constexpr U32 kStride = 8 * kRowThreads;
    constexpr U32 kBatch = smaller(divideUp(Width, kStride), MostAtOnce);
#pragma unroll 1
    for (U32 first = context.thread % kRowThreads * 8; hasRow && first < Width;
         first += kBatch * kStride) {
      decltype(load(0)) loaded[kBatch];
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i)
        loaded[i] = load(first + i * kStride);
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i)
        if (first + i * kStride < Width)
          use(first + i * kStride, loaded[i]);
    }
    ptx::syncWarp();
  }

  /// Over the row's values. All threads of the block must call it.
  template <typename Add>
  MPK_DEVICE float total(Add add) const {
    float sum = 0;
    forEachOctet<kDepth, 4>(
        [&](U32 column) { return Input::template loadWithin<kDepth>(source, column); },
        [&](U32 column, const Input &input) {
#pragma unroll
          for (U32 i = 0; i < 8; ++i)
            if (kDepth % 8 == 0 || column + i < kDepth)
              sum = add(sum, input[i]);
        });
    auto *ofWarp = reinterpret_cast<float *>(context.shared);
    sum = warpSum(sum);
    if (context.lane() == 0)
      ofWarp[context.warp()] = sum;
    ptx::syncWarp();
    ptx::syncBlock();
    ofWarp += context.warp() / 4 * 4;
    sum = ofWarp[0] + ofWarp[1] + ofWarp[2] + ofWarp[3];
    ptx::syncBlock();
    return sum;
  }

  /// The columns of a reordered matrix are sorted by group, so its activations must follow.
  template <typename T, bool IsAligned = true>
  MPK_DEVICE Vector<T, 8> loadOctet(U64 vector, U32 column) const {
    if constexpr (!kPresent<T>)
      return {};
    else if constexpr (Config::kIsReordered)
      return Vector<T, 8>::pick(
          vector, Vector<F32, 8>::loadWithin<kDepth>(context.address(Config::kOrder), column).bits,
          int(kDepth - column));
    else if constexpr (IsAligned)
      return Vector<T, 8>::template loadWithin<kDepth>(vector, column);
    else
      return Vector<T, 8>::gather(vector + column * T::kBytes, T::kBytes, int(kDepth - column));
  }

  MPK_DEVICE Loaded load(U32 column) const {
    constexpr bool kIsAligned = Config::kHasAlignedWeights;
    return {
        loadOctet<typename Config::Input>(source, column),
        loadOctet<typename Config::NormWeight, kIsAligned>(context.address(Config::kNorm), column),
        loadOctet<typename Config::NormBias, kIsAligned>(context.address(Config::kNormBias),
                                                         column),
        Config::kHasResidual ? loadOctet<F32>(context.row(Config::kResidual, row), column)
                             : Vector<F32, 8>{}};
  }

  MPK_DEVICE void stage() const {
    float mean = 0;
    if constexpr (kIsCentred)
      mean = total([](float sum, float value) { return sum + value; }) * (1.0F / kDepth);
    float scale = 1;
    if constexpr (kIsNormed || Config::kHasFactors)
      scale = inverseRms(
          total([&](float sum, float value) { return ptx::fma(value - mean, value - mean, sum); }),
          kDepth, Config::kEpsilon);
    if (Config::kHasFactors && hasRow && context.thread % kRowThreads == 0)
      storeElement<F32>(context.row(Config::kFactors, row), 0, ptx::reciprocal(scale));

    forEachOctet<Config::kTermWidth, Config::kHasResidual || kIsCentred ? 2 : 4>(
        [&](U32 column) { return load(column); },
        [&](U32 column, const Loaded &loaded) {
          float values[8];
#pragma unroll
          for (U32 i = 0; i < 8; ++i) {
            values[i] = (loaded.input[i] - mean) * scale;
            if constexpr (kIsNormed)
              values[i] *= loaded.weight[i];
            if constexpr (kIsCentred)
              values[i] += loaded.bias[i];
            if constexpr (Config::kHasResidual)
              values[i] += loaded.residual[i];
          }
          store(column, values);
        });
  }

  MPK_DEVICE void store(U32 column, float (&values)[8]) const {
    U64 output = context.row(Config::kOutput, row);
    if constexpr (Config::kTerms != 0) {
#pragma unroll
      for (U32 term = 0; term < Config::kTerms; ++term)
        Vector<Output, 8>::takeTerm(values).store(output + (term * Config::kTermWidth + column) *
                                                               Output::kBytes);
    } else if constexpr (Output::kBytes == 2) {
      Vector<Output, 8>::takeTerm(values).template storeWithin<kDepth>(output, column);
    } else {
      Vector<F32, 8> unrounded;
#pragma unroll
      for (U32 i = 0; i < 8; ++i)
        unrounded.bits.word[i] = ptx::asBits(values[i]);
      unrounded.storeWithin<kDepth>(output, column);
    }
  }

  const TaskContext &context;
  U32 row;
  bool hasRow;
  U64 source;
};

} // namespace mpk::device

#endif
