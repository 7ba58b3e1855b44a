#ifndef MPK_RUNTIME_TASKS_MATRIX_H
#define MPK_RUNTIME_TASKS_MATRIX_H

#include "runtime/device/RingLayout.h"
#include "runtime/program/Program.h"

namespace mpk {

/// Keeps the scale finite where a row of zeros is scaled for f16.
constexpr float kScalingEpsilon = 1e-30F;

/// How a task multiplies by a matrix, which is either as it is stored or packed by a quant::Codec.
struct MatrixFormat {
  ElementType weight;
  std::optional<quant::Packing> packing;
  int64_t depth;
  /// What `mma` takes, and in how many terms an activation is given to it.
  ElementType operand;
  int64_t terms;
  /// Activations stay float32 whatever the operand is, and ordinary arithmetic multiplies them.
  bool staysFloat32 = false;

  bool operator==(const MatrixFormat &) const = default;

  static MatrixFormat of(const Buffer &matrix, bool precise);
  /// For a task that cannot scale its activations, which could then overflow f16.
  MatrixFormat withoutF16() const;

  ElementType activation() const { return staysFloat32 ? ElementType::F32 : operand; }
  device::RowLayout layout() const;
  int64_t stepDepth() const { return layout().stepDepth; }
  /// The WeightFragments of a k-step.
  int64_t fragments() const { return stepDepth() * bytesOf(operand) / device::kQuadBytes; }
  int64_t rowBytes() const { return packing ? packing->rowBytes(depth) : depth * bytesOf(weight); }
  /// The k-steps of a row in one slot, or 0 if the ring cannot hold them as `mma` takes them.
  int64_t stepsInSlot(const device::RingLayout &ring) const;
  /// Its type in runtime/device/codecs.
  std::string rowType() const;
};

/// Its tag in Elements.cuh.
std::string deviceTypeOf(ElementType type);

} // namespace mpk

#endif
