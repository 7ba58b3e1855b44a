// Where a codec puts the bytes of a weight row. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_CODECS_ROWLAYOUT_H
#define MPK_RUNTIME_DEVICE_CODECS_ROWLAYOUT_H

#include "runtime/device/Arithmetic.h"

namespace mpk::device {

/// A *tile* is the weight rows that one `mma` takes.
constexpr U32 kTileRows = 16;
/// The output columns that a tile makes. With a gate, each takes two rows.
MPK_ANYWHERE U32 tileColumns(bool isGated) { return isGated ? kTileRows / 2 : kTileRows; }
/// Four lanes hold a row of a tile, and take 16 bytes of operands each at a time.
constexpr U32 kQuadBytes = 64;

/// A row is a run of *k-steps*, each of which is one load for each of four lanes. Where there are
/// scales, those of every kScaleRun k-steps come before their data, so that one stream brings
/// both, in whole sectors.
struct RowLayout {
  static constexpr U32 kScaleRun = 8;

  /// The columns of a k-step, and the bytes of their data and of their scales.
  U32 stepDepth;
  U32 stepBytes;
  U32 scaleBytes;
  /// What follows the last k-step. It is read by itself, and never goes through the ring.
  U32 trailerBytes;

  /// Where there are scales, `steps` must be a multiple of kScaleRun.
  MPK_ANYWHERE U32 bytesOfSteps(U32 steps) const { return steps * (scaleBytes + stepBytes); }

  MPK_ANYWHERE U32 scalesOf(U32 step) const {
    return step / kScaleRun * bytesOfSteps(kScaleRun) + step % kScaleRun * scaleBytes;
  }
  MPK_ANYWHERE U32 dataOf(U32 step) const {
    return (step / kScaleRun + 1) * kScaleRun * scaleBytes + step * stepBytes;
  }

  /// To the end of the last k-step.
  MPK_ANYWHERE U32 streamBytes(U32 depth) const {
    return dataOf((depth - 1) / stepDepth) + stepBytes;
  }
};

/// Of DenseRow. Its last k-step is not padded.
MPK_ANYWHERE RowLayout denseRowLayout(U32 weightBytes, U32 operandBytes) {
  return {kQuadBytes / operandBytes, kQuadBytes / operandBytes * weightBytes, 0, 0};
}

/// Of ScaledRow. `scaleDepth` columns share a float32 scale, or with 0 the row's is its trailer.
MPK_ANYWHERE RowLayout scaledRowLayout(U32 bits, U32 scaleDepth) {
  U32 stepDepth = kQuadBytes * 8 / bits;
  if (scaleDepth == 0)
    return {stepDepth, kQuadBytes, 0, 32};
  return {stepDepth, kQuadBytes, 4 * stepDepth / scaleDepth, 0};
}

} // namespace mpk::device

#endif
