#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARSHAPE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEARSHAPE_CUH

#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/Operands.h"
#include "runtime/device/tasks/WeightRows.cuh"

namespace mpk::device {

/// How one body of the linear task divides its work and its shared memory.
///
/// A *tile* is 16 weight rows, and a *pass* takes as many tiles as there are groups of kSlices
/// warps. Along K, a *step* is 64 bytes of a row; steps are dealt to the slices in turn, so
/// that neighbouring warps read neighbouring bytes. Each slice sums its steps in order and the
/// slices are added in order, whatever the body: a row's bits do not depend on the row count.
template <typename TaskConfig, bool Wide>
struct LinearShape {
  using Config = TaskConfig;
  using Operand = typename Config::Operand;
  using Row = typename Config::Row;

  static constexpr bool kWide = Wide;
  static constexpr bool kGated = Config::kHasGate;
  static constexpr bool kNormed = kPresent<typename Config::NormWeight>;
  /// The norm is a layer norm.
  static constexpr bool kCentred = kPresent<typename Config::NormBias>;
  static constexpr U32 kRows = Wide ? Config::kWideRows : kRowTile;
  static constexpr U32 kRowTiles = kRows / kRowTile;

  static constexpr U32 kSlices = Config::kSlices;
  static constexpr U32 kTiles = kWarps / kSlices;
  static constexpr U32 kTileColumns = kGated ? 8 : 16;
  static constexpr U32 kPassColumns = kTiles * kTileColumns;

  static constexpr U32 kStepDepth = 4 * Row::kLaneDepth;
  static constexpr U32 kCycleDepth = kSlices * kStepDepth;
  /// A *round* is the steps that each warp has in flight.
  static constexpr U32 kStepsAhead = Wide ? Config::kWideStepsAhead : Config::kStepsAhead;
  static constexpr U32 kRoundDepth = kStepsAhead * kCycleDepth;

  /// Activations are staged by *span*, eight elements to a lane.
  static constexpr U32 kSpanDepth = 8 * kWarpSize;
  static constexpr U32 kSpans = divideUp(Config::kDepth, kSpanDepth);
  /// How much of K is staged at once when all of it does not fit.
  static constexpr U32 kChunkDepth = Wide ? Config::kWideChunkDepth : Config::kChunkDepth;
  static_assert(kChunkDepth % kSpanDepth == 0 && kChunkDepth % kRoundDepth == 0,
                "a chunk is whole spans and whole rounds");

  /// Two rows that one quarter of a warp reads together then fall in different banks.
  static MPK_DEVICE constexpr U32 stagedPitch(U32 depth) { return depth * Operand::kBytes + 64; }
  static constexpr U32 kTermBytes = kRows * stagedPitch(kChunkDepth);
  static constexpr U32 kStageBytes = Config::kTerms * kTermBytes;
  /// With no more rows than this, all of K is staged once for all passes.
  static constexpr U32 kResidentRows = Wide ? 0 : kTermBytes / stagedPitch(kSpans * kSpanDepth);

  /// The wide body has no room for both, so its sums take the place of its activations.
  static constexpr U32 kSumsOffset = Wide ? 0 : kStageBytes;
  static constexpr U32 kSumsPitch = kTiles * 16 + 4;
  static constexpr U32 kSumsBytes = kSlices * kRows * kSumsPitch * sizeof(float);
  static constexpr U32 kNormOffset = larger(kStageBytes, kSumsOffset + kSumsBytes);
  static constexpr U32 kSharedBytes =
      kNormOffset +
      (kNormed || kSame<Operand, F16> ? kRows * (kSpans + 1 + kCentred) * sizeof(float) : 0);

  static MPK_DEVICE U32 tileOf(const TaskContext &context) { return context.warp() / kSlices; }
  static MPK_DEVICE U32 sliceOf(const TaskContext &context) { return context.warp() % kSlices; }
};

/// The rows that one run over the weights serves.
struct RowBlock {
  U32 first;
  U32 count;
};

} // namespace mpk::device

#endif
