#ifndef MPK_RUNTIME_QUANT_SCHEMES_H
#define MPK_RUNTIME_QUANT_SCHEMES_H

#include "runtime/formats/WeightStore.h"
#include "runtime/quant/Codec.h"

#include <cstring>

namespace mpk::quant {

/// The tensors in which one family of files stores a matrix, and how to read them. One scheme may
/// hold the codes of several codecs. Readers take tensors that have been checked, and fill the
/// rows from `first` on.
class SchemeRules {
public:
  virtual ~SchemeRules() = default;

  virtual std::string_view name() const = 0;
  /// Whether rows may share scales, and whether a tensor may give each column's group.
  virtual bool groupsRows() const { return false; }
  virtual bool reorders() const { return false; }
  /// Throws BadInput for what else it cannot store.
  virtual void check(const StoredFormat & /*format*/) const {}

  /// Those of the codes, the scales and, where it can have them, the zero points.
  virtual std::vector<StoredFormat::Tensor> tensors(const StoredFormat &format,
                                                    ElementType scaleType) const = 0;
  /// Whether writers also give tensor `index` this shape.
  virtual bool isOtherShape(size_t /*index*/, const Shape & /*shape*/,
                            const Shape & /*usual*/) const {
    return false;
  }

  virtual void readCodes(const StoredFormat &format, const StoredTensor &codes, int64_t first,
                         std::span<Row> rows) const = 0;
  virtual void readZeros(const StoredFormat & /*format*/, const StoredTensor & /*zeros*/,
                         int64_t /*first*/, std::span<Row> /*rows*/) const {}

  /// Elements of the tensor of scales.
  struct Run {
    int64_t first;
    int64_t stride;
  };
  virtual Run scalesOf(const StoredFormat &format, int64_t row) const = 0;
};

/// In the order of Scheme's enumerators.
std::span<const SchemeRules *const> allSchemes();
inline const SchemeRules &rulesOf(StoredFormat::Scheme scheme) {
  return *allSchemes()[static_cast<size_t>(scheme)];
}

/// An element of a tensor, which need not be aligned.
template <typename T>
T load(std::string_view bytes, int64_t index) {
  T value;
  std::memcpy(&value, &bytes[index * sizeof(T)], sizeof(T));
  return value;
}

} // namespace mpk::quant

#endif
