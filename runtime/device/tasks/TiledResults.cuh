#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDRESULTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDRESULTS_CUH

#include "runtime/device/tasks/TiledSums.cuh"

namespace mpk::device {

/// A warpgroup's place in a listed tile of the tiled product, and its epilogue.
template <typename Work, typename Sums>
class TiledResults {
  using Config = typename Work::Config;

public:
  MPK_DEVICE TiledResults(const TaskContext &context, U32 index)
      : context(context), tile(Work::control(context).tiles[index]),
        shape(Work::control(context).shape) {
    U32 group = warpgroupOf(context);
    firstHalf = group / shape.down * 2;
    rowsAfter = group % shape.down * kGroupRows;
  }

  MPK_DEVICE GroupPart part() const {
    bool hasPart = rowsAfter < tile.rows && Work::isUsed(context, tile, shape, firstHalf);
    return {rowsAfter, shape.rows() + firstHalf * tile.halfRows,
            ptx::valueOfLane(hasPart ? tile.halfRows : 0, 0)};
  }

  /// Sums that start as the residual have all its loads in flight at once, with no further
  /// registers.
  template <U32 Tiles>
  MPK_DEVICE void start(Accumulator (&sums)[Tiles]) const {
#pragma unroll
    for (Accumulator &each : sums)
      each = {};
    if constexpr (Config::kStartsAsResidual)
      forEachStrip([&](const Strip &strip) {
        U64 residual = residualOf(strip);
#pragma unroll
        for (U32 column = 0; column < columnsOf(Tiles); column += 8)
          if (int(column) < strip.columns) {
            Vector<F32, 2> both = loadResidual(residual, strip, column);
            float *pair = pairOf(sums, strip, strip.half, column);
            pair[0] = both[0];
            pair[1] = both[1];
          }
      });
  }

  template <U32 Tiles>
  MPK_DEVICE void store(Accumulator (&sums)[Tiles]) const {
    using Output = typename Config::Output;
    forEachStrip([&](const Strip &strip) {
      float factor = 1;
      if constexpr (Config::kHasFactors)
        factor = loadElement<F32>(context.row(Config::kFactors, strip.row), 0);
      U64 output =
          context.outputRow<Config>(Config::kOutput, strip.row) + strip.column * Output::kBytes;
#pragma unroll
      for (U32 column = 0; column < columnsOf(Tiles); column += 8)
        if (int(column) < strip.columns) {
          float values[2];
#pragma unroll
          for (U32 i = 0; i < 2; ++i)
            values[i] = finish(pairOf(sums, strip, strip.half, column)[i] * factor,
                               pairOf(sums, strip, 1, column)[i] * factor,
                               strip.column + column + (i != 0 && hasSecond(strip, column)));
          if constexpr (Config::kHasResidual && !Config::kStartsAsResidual) {
            Vector<F32, 2> both = loadResidual(residualOf(strip), strip, column);
            values[0] += both[0];
            values[1] += both[1];
          }
          if constexpr (Config::kStoresPairs) {
            storeTwoElements<Output>(output, column, values[0], values[1]);
          } else {
            storeElement<Output>(output, column, values[0]);
            if (hasSecond(strip, column))
              storeElement<Output>(output, column + 1, values[1]);
          }
        }
    });
  }

private:
  /// What a lane has of one row in one half: two neighbouring columns of every eight.
  struct Strip {
    U32 half;
    /// Counts the lane's rows.
    U32 index;
    U32 row;
    U32 column;
    /// Those from `column` on that are the warp's, and that the output has.
    int columns;
  };

  /// That a warp's sums span in one half.
  static MPK_DEVICE constexpr U32 columnsOf(U32 tiles) { return tiles / 2 / Sums::kRowTiles * 8; }

  template <U32 Tiles>
  static MPK_DEVICE float *pairOf(Accumulator (&sums)[Tiles], const Strip &strip, U32 half,
                                  U32 column) {
    return &sums[half * Tiles / 2 + column / 8 * Sums::kRowTiles + strip.index / 2]
                .value[strip.index % 2 * 2];
  }

  static MPK_DEVICE bool hasSecond(const Strip &strip, U32 column) {
    return Config::kStoresPairs || int(column) + 1 < strip.columns;
  }

  template <typename Visit>
  MPK_DEVICE void forEachStrip(Visit visit) const {
    U32 lastBack = rowsAfter + kGroupRows - Sums::firstRow(context.warp()) -
                   Accumulator::row(context.lane(), 0);
    U32 inLane = Accumulator::column(context.lane(), 0);
    U32 first =
        Work::columnOf(tile, firstHalf) + Sums::firstColumn(context.warp(), tile.halfRows) + inLane;
#pragma unroll
    for (U32 index = 0; index < 2 * Sums::kRowTiles; ++index) {
      if (U32 back = lastBack - 8 * index; back <= tile.rows) {
#pragma unroll
        for (U32 half = 0; half < (Config::kHasGate ? 1 : 2); ++half) {
          U32 column = first + half * tile.halfRows;
          int own = int(Sums::columns(tile.halfRows) - inLane);
          int left = int(context.task.team.width - column);
          visit(Strip{half, index, tile.endRow - back, column, left < own ? left : own});
        }
      }
      ptx::syncWarp();
    }
  }

  MPK_DEVICE U64 residualOf(const Strip &strip) const {
    return context.row(Config::kResidual, context.inputRow<Config>(strip.row)) +
           strip.column * F32::kBytes;
  }

  static MPK_DEVICE Vector<F32, 2> loadResidual(U64 residual, const Strip &strip, U32 column) {
    if constexpr (Config::kStoresPairs)
      return {ptx::loadPair(residual + column * F32::kBytes)};
    return {{{loadBits<F32>(residual, column),
              loadBits<F32>(residual, column + hasSecond(strip, column))}}};
  }

  template <typename Bias>
  MPK_DEVICE float biased(float sum, U32 operand, U32 column) const {
    if constexpr (kPresent<Bias>)
      sum += loadElement<Bias>(context.address(operand), column);
    return sum;
  }

  /// With a gate, `sum` is the gate's.
  MPK_DEVICE float finish(float sum, float upSum, U32 column) const {
    float value =
        biased<typename Config::Bias>(Config::kHasGate ? upSum : sum, Config::kBias, column);
    if constexpr (Config::kHasGate)
      return value * Config::Activation::apply(
                         biased<typename Config::GateBias>(sum, Config::kGateBias, column));
    return Config::Activation::apply(value);
  }

  TaskContext context;
  ListedTile tile;
  TileShape shape;
  U32 firstHalf;
  /// The tile's rows that follow this warpgroup's.
  U32 rowsAfter;
};

} // namespace mpk::device

#endif
