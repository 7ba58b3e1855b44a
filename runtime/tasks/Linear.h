#ifndef MPK_RUNTIME_TASKS_LINEAR_H
#define MPK_RUNTIME_TASKS_LINEAR_H

#include "runtime/tasks/Matrix.h"

namespace mpk {

/// One body of the linear task, as LinearShape.cuh lays it out and in that file's words. Generated
/// code asserts that the two agree.
struct LinearBodyLayout {
  MatrixFormat format;
  bool isNormed;
  bool isCentred;
  int64_t slices;
  int64_t stepsAhead;
  int64_t rows;
  int64_t chunkDepth;

  /// Of one warp, in a slot of the ring.
  int64_t stepsInSlot(int64_t segmentBytes) const {
    return format.slotSteps(segmentBytes) / slices;
  }
  /// A chunk is a multiple of this.
  int64_t chunkUnit() const;
  int64_t sharedBytes() const;
};

} // namespace mpk

#endif
