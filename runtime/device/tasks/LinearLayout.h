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
///   statistics   [each span's sum of squares, scale, mean][rows]
struct LinearLayout {
  /// A *span* is the activations that a warp stages at once, eight in each lane.
  static constexpr U32 kSpanDepth = 8 * kWarpSize;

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

  /// With more rows than one `mma` takes, registers and shared memory are both short.
  MPK_ANYWHERE bool isWide() const { return rows > kRowTile; }
  MPK_ANYWHERE U32 passTiles() const { return kWarps / slices; }
  MPK_ANYWHERE U32 iterationDepth() const { return stepsAhead * slices * stepDepth; }
  MPK_ANYWHERE U32 spans() const { return divideUp(depth, kSpanDepth); }

  /// With the padding, two rows that are read together fall in different banks.
  MPK_ANYWHERE U32 activationPitch(U32 columns) const {
    return columns * operandBytes + kQuadBytes;
  }
  MPK_ANYWHERE U32 termBytes() const { return rows * activationPitch(chunkDepth); }

  /// Where it is wide, the sums take the place of the activations.
  MPK_ANYWHERE U32 sumsOffset() const { return isWide() ? 0 : terms * termBytes(); }
  MPK_ANYWHERE U32 sumsPitch() const { return (passTiles() * kTileRows + 4) * sizeof(float); }

  MPK_ANYWHERE U32 statisticsOffset() const {
    return larger(terms * termBytes(), sumsOffset() + slices * rows * sumsPitch());
  }
  MPK_ANYWHERE U32 statisticsPitch() const { return rows * sizeof(float); }

  MPK_ANYWHERE U32 sharedBytes() const {
    return statisticsOffset() + (isScaled ? (spans() + 1 + isCentred) * statisticsPitch() : 0);
  }
};

} // namespace mpk::device

#endif
