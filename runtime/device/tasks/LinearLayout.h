// How the linear task divides its work and its shared memory. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEARLAYOUT_H
#define MPK_RUNTIME_DEVICE_TASKS_LINEARLAYOUT_H

#include "runtime/device/codecs/RowLayout.h"

namespace mpk::device {

/// Each tile of weights goes to `slices` warps, which split K, and a *pass* takes as many tiles as
/// that leaves warps for. The k-steps of a row are dealt to the slices in turn, so that
/// neighbouring warps read neighbouring bytes. Each slice sums its k-steps in order, and the slices
/// are added in order. So only `slices` decides a result's bits, and the number of rows does not.
///
/// Shared memory holds
///
///   activations  [terms][rows][chunkDepth], as `mma` takes them
///   sums         [slices][rows][a pass's weight rows]
///   statistics   [partial sums of squares, scale, mean][rows]
///
/// A wide layout that is pipelined has `stepsAhead` buffers for each warp in place of the
/// activations, and no chunks.
struct LinearLayout {
  /// A *span* is the activations that a warp stages at once, eight in each lane.
  static constexpr U32 kSpanDepth = 8 * kWarpSize;
  /// A *piece* is the part of a span that a quad holds.
  static constexpr U32 kPieceDepth = 32;
  /// A pipeline's buffer holds a piece of several rows, and of the norm's weight.
  static constexpr U32 kBufferRowsBytes = 2048;
  static constexpr U32 kBufferBytes = kBufferRowsBytes + kPieceDepth * sizeof(float);

  U32 rows;
  U32 depth;
  U32 stepDepth;
  U32 operandBytes;
  U32 terms;
  U32 slices;
  /// The k-steps of each warp in one iteration of the main loop. They are all in flight together.
  U32 stepsAhead;
  /// How much of K is staged at once. It is whole spans and whole iterations.
  U32 chunkDepth;
  /// Whether rows are divided by their rms, and whether their mean is subtracted first.
  bool isScaled;
  bool isCentred;
  /// Whether more than 8 rows go through LinearPipeline.cuh. That decides how a norm's squares are
  /// summed, so the narrow layout must know too.
  bool isPipelined;
  /// A pipeline's warps divide the rows and not the tiles, so its passes can have any number.
  U32 pipelineTiles;

  /// With more rows than one `mma` takes, registers and shared memory are both short.
  MPK_ANYWHERE bool isWide() const { return rows > kRowTile; }
  MPK_ANYWHERE bool hasPipeline() const { return isWide() && isPipelined; }
  MPK_ANYWHERE U32 warpsInSlice() const { return kWarps / slices; }
  MPK_ANYWHERE U32 passTiles() const { return hasPipeline() ? pipelineTiles : warpsInSlice(); }
  MPK_ANYWHERE U32 iterationDepth() const { return stepsAhead * slices * stepDepth; }
  MPK_ANYWHERE U32 spans() const { return divideUp(depth, kSpanDepth); }
  MPK_ANYWHERE U32 pieces() const { return spans() * (kSpanDepth / kPieceDepth); }
  MPK_ANYWHERE U32 partialSquares() const {
    return !isPipelined ? spans() : isWide() ? slices : pieces();
  }

  /// With the padding, two rows that are read together fall in different banks.
  MPK_ANYWHERE U32 activationPitch(U32 columns) const {
    return columns * operandBytes + kQuadBytes;
  }
  MPK_ANYWHERE U32 termBytes() const { return rows * activationPitch(chunkDepth); }
  MPK_ANYWHERE U32 activationBytes() const {
    return hasPipeline() ? kWarps * stepsAhead * kBufferBytes : terms * termBytes();
  }

  /// Where it is wide, the sums take the place of the activations.
  MPK_ANYWHERE U32 sumsOffset() const { return isWide() ? 0 : activationBytes(); }
  MPK_ANYWHERE U32 sumsPitch() const { return (passTiles() * kTileRows + 4) * sizeof(float); }

  MPK_ANYWHERE U32 statisticsOffset() const {
    return larger(activationBytes(), sumsOffset() + slices * rows * sumsPitch());
  }
  MPK_ANYWHERE U32 statisticsPitch() const { return rows * sizeof(float); }

  MPK_ANYWHERE U32 sharedBytes() const {
    return statisticsOffset() +
           (isScaled ? (partialSquares() + 1 + isCentred) * statisticsPitch() : 0);
  }
};

} // namespace mpk::device

#endif
