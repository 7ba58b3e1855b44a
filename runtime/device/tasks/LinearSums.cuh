// The two ways in which a warp of the linear task multiplies. `staged` starts at the row that
// firstRowOf() gives, and at the lane's place in a k-step.

#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARSUMS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARSUMS_CUH

#include "runtime/device/tasks/WeightTile.cuh"

namespace mpk::device {

/// Weights are `mma`'s A operand and activations its B operand, so that decode wastes little of it.
template <typename Shape>
class TensorCoreSums {
  using Fragments = typename Shape::Tile::Fragments;
  static constexpr U32 kRowTiles = Shape::Config::kRows / kRowTile;

public:
  /// Lanes past the last row repeat it, into sums that are never stored.
  static MPK_DEVICE U32 firstRowOf(U32 lane, U32 rows) {
    return Shape::kIsWide ? quadOf(lane) : smaller(quadOf(lane), rows - 1);
  }

  MPK_DEVICE void add(const Fragments &weights, SharedTile<typename Shape::Operand> staged,
                      U32 rows) {
#pragma unroll
    for (U32 i = 0; i < kRowTiles; ++i) {
      if (i != 0 && i * kRowTile >= rows)
        break;
      const char *first = staged.address(i * kRowTile);
      weights.multiply(tiles[i], [&](U32 term) {
        return *reinterpret_cast<const typename Fragments::Activations *>(
            first + term * Shape::layout().termBytes());
      });
    }
  }

  /// Into a tile of the rows by the weight rows.
  MPK_DEVICE void store(SharedTile<F32> shared, U32 lane, U32 rows) {
#pragma unroll
    for (U32 i = 0; i < kRowTiles; ++i)
      tiles[i].forEach(lane, [&](U32 weightRow, U32 row, float sum) {
        if (Shape::kIsWide || row < rows)
          shared.from(i * kRowTile, 0)(row, weightRow) = sum;
      });
  }

private:
  Accumulator tiles[kRowTiles] = {};
};

/// In float32 throughout, for a fixed number of rows. With so few, ordinary arithmetic keeps up
/// with memory. Each lane sums its own columns of the k-steps, and a quad adds those up at the end.
template <typename Shape, U32 Rows>
class Float32Sums {
  using Fragments = typename Shape::Tile::Fragments;

public:
  static MPK_DEVICE U32 firstRowOf(U32 /*lane*/, U32 /*rows*/) { return 0; }

  MPK_DEVICE void add(const Fragments &weights, SharedTile<F32> staged, U32 /*rows*/) {
    constexpr U32 kLaneDepth = Fragments::kDepth / 4;
    using Weights = Vector<typename Fragments::Operand, kLaneDepth>;
    Weights upperWeights{weights.upper.operands};
    Weights lowerWeights{weights.lower.operands};
#pragma unroll
    for (U32 row = 0; row < Rows; ++row)
#pragma unroll
      for (U32 first = 0; first < kLaneDepth; first += 4) {
        Vector<F32, 4> values = staged.vector<4>(row, first);
#pragma unroll
        for (U32 i = 0; i < 4; ++i) {
          upper[row] = ptx::fma(upperWeights[first + i], values[i], upper[row]);
          lower[row] = ptx::fma(lowerWeights[first + i], values[i], lower[row]);
        }
      }
  }

  MPK_DEVICE void store(SharedTile<F32> shared, U32 lane, U32 /*rows*/) const {
#pragma unroll
    for (U32 row = 0; row < Rows; ++row) {
      float upperSum = warpSum<4>(upper[row]);
      float lowerSum = warpSum<4>(lower[row]);
      if (inQuad(lane) < 2)
        shared(row, quadOf(lane) + 8 * inQuad(lane)) = inQuad(lane) == 0 ? upperSum : lowerSum;
      ptx::syncWarp();
    }
  }

private:
  float upper[Rows] = {};
  float lower[Rows] = {};
};

} // namespace mpk::device

#endif
