#ifndef MPK_RUNTIME_API_TENSOR_H
#define MPK_RUNTIME_API_TENSOR_H

#include "mpk/runtime.h"
#include "runtime/host/Derivation.h"
#include "runtime/host/Memory.h"
#include "runtime/program/Program.h"

namespace mpk::api {

mpk_dtype dtypeOf(ElementType type);
/// For a valid mpk_dtype.
ElementType elementTypeOf(int32_t dtype);

/// A caller's tensor whose description makes sense. Its functions throw BadInput, by name.
class Tensor {
public:
  /// An extent that the caller chooses.
  static constexpr int64_t kAny = -1;

  /// A network's tensors may be scalars, or have no elements.
  enum class Extents { Positive, Any };

  Tensor(const mpk_tensor &given, std::string name, Extents extents = Extents::Positive);

  int64_t extent(size_t axis) const { return shape[axis]; }
  /// In bytes. Zero along an axis with one index.
  int64_t stride(size_t axis) const { return strides[axis]; }
  ElementType elementType() const { return elementTypeOf(type); }
  int64_t elementBytes() const;
  /// From its first byte to past its last.
  int64_t bytes() const;
  /// Tensors that are interleaved must have equal types, shapes and strides to be apart.
  bool mayOverlap(const Tensor &other) const;

  void expect(ElementType wanted, const std::vector<int64_t> &wantedShape) const;
  /// A dense list of int32 or int64, with `least` to `most` entries.
  void expectIntegers(int64_t least, int64_t most) const;
  void expectDenseRows() const;
  void expectDense() const;
  /// No two elements may be the same bytes.
  void expectDistinct() const;
  /// Whether it and all its rows start on multiples of 16 bytes.
  bool isAligned() const;
  bool hasDenseRows() const;

  const std::string &givenName() const { return name; }

  Tensor rows(Range range) const;
  /// A vector or a matrix of its elements, with an index for each of its own axes.
  Tensor view(std::span<const ViewIndex> indices, const Shape &viewShape) const;
  /// The rows of one matrix after another as one, if it has three axes.
  Tensor stacked() const;
  BorrowedMemory borrow(const Device &device) const { return {device, data, bytes()}; }

  [[noreturn]] void refuse(std::string_view reason) const;

private:
  std::string describe() const;
  bool isDistinct() const;

  std::string name;
  std::byte *data;
  int32_t type;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

} // namespace mpk::api

#endif
