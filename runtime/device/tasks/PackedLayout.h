// Where the codes and scales of a quantised matrix lie. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_TASKS_PACKEDLAYOUT_H
#define MPK_RUNTIME_DEVICE_TASKS_PACKEDLAYOUT_H

#include "runtime/device/Abi.h"

#ifdef __CUDACC_RTC__
#define MPK_ANYWHERE __device__ constexpr
#else
#define MPK_ANYWHERE constexpr
#endif

namespace mpk::device {

/// A row is a run of *steps*, each 64 bytes of codes. Four lanes load 16 of those bytes each, which
/// hold eight columns of each *part* of 32. Every *block* of eight steps comes after its scales, so
/// that one stream brings both, in whole sectors.
///
/// A scale is a float32, whose lowest `bits` bits are its zero point if there are any.
struct PackedLayout {
  static constexpr U32 kStepBytes = 64;
  static constexpr U32 kBlockSteps = 8;
  static constexpr U32 kPartDepth = 32;

  U32 bits;
  /// The columns that share a scale: some parts of one step. Or 0 if the row has a single scale,
  /// which follows its steps.
  U32 scaleDepth;

  MPK_ANYWHERE U32 stepDepth() const { return kStepBytes * 8 / bits; }
  MPK_ANYWHERE U32 scalesPerStep() const { return scaleDepth == 0 ? 0 : stepDepth() / scaleDepth; }
  MPK_ANYWHERE U32 blockBytes() const { return kBlockSteps * (4 * scalesPerStep() + kStepBytes); }

  MPK_ANYWHERE U32 scalesOf(U32 step) const {
    return step / kBlockSteps * blockBytes() + step % kBlockSteps * 4 * scalesPerStep();
  }
  MPK_ANYWHERE U32 codesOf(U32 step) const {
    return (step / kBlockSteps + 1) * kBlockSteps * 4 * scalesPerStep() + step * kStepBytes;
  }

  /// To the end of the last step, which is where a single scale is.
  MPK_ANYWHERE U32 streamBytes(U32 depth) const {
    return codesOf((depth - 1) / stepDepth()) + kStepBytes;
  }
  MPK_ANYWHERE U32 rowBytes(U32 depth) const {
    return streamBytes(depth) + (scaleDepth == 0 ? 32 : 0);
  }
};

} // namespace mpk::device

#endif
