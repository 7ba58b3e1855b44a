#ifndef MPK_RUNTIME_TASKS_LINEAR_H
#define MPK_RUNTIME_TASKS_LINEAR_H

#include "runtime/formats/ElementType.h"

namespace mpk {

/// One body of the linear task, as LinearShape.cuh lays it out and in that file's words. Generated
/// code asserts that the two agree.
struct LinearBodyLayout {
  /// What `mma` takes, and in how many terms an activation is given to it.
  struct Product {
    ElementType operand;
    int64_t terms;

    static Product of(ElementType weight, bool precise);
  };

  Product product;
  int64_t depth;
  bool isNormed;
  int64_t slices;
  int64_t stepsAhead;
  int64_t rows;
  int64_t chunkDepth;

  /// The steps of a round that takes `bytes` of each weight row.
  int64_t stepsIn(int64_t bytes) const;
  /// Whether a ring can hold these weights as `mma` takes them.
  bool suitsRing(ElementType weight) const;
  /// A chunk is a multiple of this.
  int64_t chunkUnit() const;
  int64_t sharedBytes() const;
};

} // namespace mpk

#endif
