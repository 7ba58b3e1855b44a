// How the experts' task divides its work and its shared memory. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_TASKS_EXPERTSLAYOUT_H
#define MPK_RUNTIME_DEVICE_TASKS_EXPERTSLAYOUT_H

#include "runtime/device/codecs/RowLayout.h"

namespace mpk::device {

/// An entry that is taken out of its queue, as for a kernel for each operator, loses its waits, and
/// then routes for itself.
MPK_ANYWHERE bool reusesRouting(const TaskDescriptor &task) {
  return task.followsRouting && task.waitCount != 0;
}

/// Passes, tiles and slices are as in LinearLayout. A warp keeps to one slice of one tile of a
/// pass, and takes one expert after another. An *assignment* is one rank of one row, and they are
/// numbered row by row.
///
/// Shared memory holds
///
///   weights  float32 [assignments], which are logits until they are weighed
///   used     a bit for each expert that has an assignment
///   experts  16 bits [assignments]
///   lists    16 bits [warps][kMaxRows], the assignments of each warp's current expert
///   sums     [assignments][passTiles][slices][a tile's rows]
struct ExpertsLayout {
  U32 experts;
  U32 topK;
  U32 rows;
  U32 passTiles;
  U32 slices;

  /// From one rank's hidden columns to the next's.
  static MPK_ANYWHERE U32 rankPitch(U32 hiddenWidth) { return roundUp(hiddenWidth, 8); }

  MPK_ANYWHERE U32 assignments() const { return rows * topK; }
  MPK_ANYWHERE U32 warpsPerExpert() const { return passTiles * slices; }
  MPK_ANYWHERE U32 expertsAtOnce() const { return kWarps / warpsPerExpert(); }
  /// Beside a ring, each of their tiles needs a slot.
  MPK_ANYWHERE U32 expertsAtOnce(U32 ringSlots) const {
    return smaller(expertsAtOnce(), ringSlots / passTiles);
  }

  MPK_ANYWHERE U32 usedWords() const { return divideUp(experts, 32); }
  MPK_ANYWHERE U32 usedOffset() const { return 4 * assignments(); }
  MPK_ANYWHERE U32 expertsOffset() const { return usedOffset() + 4 * usedWords(); }
  MPK_ANYWHERE U32 listsOffset() const { return expertsOffset() + 2 * assignments(); }
  MPK_ANYWHERE U32 sumsOffset() const { return roundUp(listsOffset() + 2 * kWarps * kMaxRows, 16); }
  MPK_ANYWHERE U32 sumsPitch() const { return warpsPerExpert() * kTileRows * sizeof(float); }
  MPK_ANYWHERE U32 sharedBytes() const { return sumsOffset() + assignments() * sumsPitch(); }
};

} // namespace mpk::device

#endif
