#ifndef MPK_RUNTIME_TASKS_MATRIX_H
#define MPK_RUNTIME_TASKS_MATRIX_H

#include "runtime/program/Program.h"

namespace mpk {

/// How a task multiplies by a matrix, as WeightRows.cuh does it and in that file's words.
struct MatrixFormat {
  static constexpr int64_t kStepBytes = 64;

  ElementType weight;
  std::optional<quant::Packing> packing;
  int64_t depth;
  /// What `mma` takes, and in how many terms an activation is given to it.
  ElementType operand;
  int64_t terms;

  bool operator==(const MatrixFormat &) const = default;

  static MatrixFormat of(const Buffer &matrix, bool precise);
  /// For a task that cannot scale its activations, which could then overflow f16.
  MatrixFormat withoutF16() const;

  int64_t stepDepth() const;
  int64_t parts() const { return stepDepth() * bytesOf(operand) / kStepBytes; }
  int64_t rowBytes() const { return packing ? packing->rowBytes(depth) : depth * bytesOf(weight); }
  /// The steps of a row in one slot of a ring, or 0 if that cannot hold them as `mma` takes them.
  int64_t slotSteps(int64_t segmentBytes) const;
  /// Its type in WeightRows.cuh.
  std::string rowType() const;
};

/// Its tag in Elements.cuh.
std::string deviceTypeOf(ElementType type);

} // namespace mpk

#endif
