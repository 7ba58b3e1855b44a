#ifndef MPK_RUNTIME_QUANT_STOREDMATRIX_H
#define MPK_RUNTIME_QUANT_STOREDMATRIX_H

#include "runtime/formats/WeightStore.h"
#include "runtime/quant/Codec.h"

namespace mpk::quant {

/// Whether GPTQ's `g_idx` leaves every column in the group of its place.
bool hasContiguousGroups(const StoredTensor &groups, const StoredFormat &format);

/// Reads a quantised matrix from its tensors, which must outlive it.
class StoredMatrix {
public:
  /// Throws BadInput, naming the tensor and its file, if they do not suit the format.
  StoredMatrix(const StoredFormat &format, std::vector<const StoredTensor *> tensors,
               std::string name);

  /// For a reordered matrix, its columns sorted by group. Otherwise empty.
  const std::vector<int32_t> &order() const { return columnsByGroup; }

  /// The rows from `first` on, with their columns in order(). Throws BadInput for a value that is
  /// not finite. It sizes the rows' vectors, and several threads may call it at once.
  void read(int64_t first, std::span<Row> rows) const;

private:
  void sortColumns();
  void readCodes(int64_t first, std::span<Row> rows) const;
  void readScales(int64_t first, std::span<Row> rows) const;
  void readZeros(int64_t first, std::span<Row> rows) const;
  [[noreturn]] void refuse(size_t tensor, std::string_view fault) const;

  StoredFormat format;
  std::vector<const StoredTensor *> tensors;
  std::string name;
  std::vector<int32_t> columnsByGroup;
};

} // namespace mpk::quant

#endif
