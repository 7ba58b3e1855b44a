#include "runtime/quant/StoredMatrix.h"

#include "runtime/quant/Schemes.h"
#include "support/Error.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <fmt/format.h>

namespace mpk::quant {
namespace {

constexpr size_t kCodes = 0;
constexpr size_t kScales = 1;
constexpr size_t kZeros = 2;

/// loadScalar would take longer over the scales than all the codes take.
float loadReal(ElementType type, std::string_view bytes, int64_t index) {
  if (type == ElementType::F32)
    return load<float>(bytes, index);
  uint32_t bits = load<uint16_t>(bytes, index);
  if (type == ElementType::BF16)
    return std::bit_cast<float>(bits << 16);
  uint32_t size = bits & 0x7fff;
  float value = size >= 0x7c00 ? HUGE_VALF
                : size < 0x400 ? static_cast<float>(size) * 0x1p-24F
                               : std::bit_cast<float>((size << 13) + ((127 - 15) << 23));
  return bits >> 15 ? -value : value;
}

} // namespace

bool hasContiguousGroups(const StoredTensor &groups, const StoredFormat &format) {
  if (groups.type != ElementType::I32 || groups.shape != Shape{format.depth})
    return false;
  for (int64_t column = 0; column < format.depth; ++column)
    if (load<int32_t>(groups.bytes, column) != column / format.group)
      return false;
  return true;
}

StoredMatrix::StoredMatrix(const StoredFormat &format, std::vector<const StoredTensor *> tensors,
                           std::string name)
    : format(format), tensors(std::move(tensors)), name(std::move(name)) {
  format.check();
  if (this->tensors.size() != format.tensorCount())
    throw BadInput("the matrix {} needs {} tensors, found {}", quoteJson(this->name),
                   format.tensorCount(), this->tensors.size());
  for (size_t index = 0; index < this->tensors.size(); ++index) {
    const StoredTensor &tensor = *this->tensors[index];
    if (!tensor.type)
      refuse(index, fmt::format("has type {}, which is not supported", tensor.typeName));
    if (auto fault = format.faultOf(index, {*tensor.type, tensor.shape}))
      refuse(index, *fault);
  }
  if (format.isReordered)
    sortColumns();
}

void StoredMatrix::read(int64_t first, std::span<Row> rows) const {
  if (first < 0 || first > format.rows - std::ssize(rows))
    throw BadInput("the matrix {} has {} rows; cannot read {} from row {} on", quoteJson(name),
                   format.rows, rows.size(), first);
  for (Row &row : rows) {
    row.codes.resize(format.depth);
    row.scales.resize(format.groupCount());
    row.zeros.resize(format.groupCount());
  }
  readCodes(first, rows);
  readScales(first, rows);
  readZeros(first, rows);
}

void StoredMatrix::sortColumns() {
  size_t last = tensors.size() - 1;
  int64_t groups = format.groupCount();
  std::vector<int64_t> filled(groups);
  columnsByGroup.resize(format.depth);
  for (int32_t column = 0; column < format.depth; ++column) {
    int64_t group = load<int32_t>(tensors[last]->bytes, column);
    if (group < 0 || group >= groups)
      refuse(last, fmt::format("puts column {} in group {}; expected 0 to {}", column, group,
                               groups - 1));
    int64_t start = group * format.group;
    int64_t size = std::min(format.group, format.depth - start);
    if (filled[group] == size)
      refuse(last, fmt::format("puts more than {} columns in group {}; expected groups of equal "
                               "size, but for the last",
                               size, group));
    columnsByGroup[start + filled[group]++] = column;
  }
}

void StoredMatrix::readCodes(int64_t first, std::span<Row> rows) const {
  rulesOf(format.scheme).readCodes(format, *tensors[kCodes], first, rows);
  for (int64_t row = first; row < first + std::ssize(rows); ++row)
    if (codecOf(format.code).holdsNan(rows[row - first].codes))
      refuse(kCodes, fmt::format("has a NaN in row {}; the file is damaged, so download or "
                                 "quantise it again",
                                 row));

  if (!format.isReordered)
    return;
  std::vector<uint8_t> sorted(format.depth);
  for (Row &row : rows) {
    std::ranges::transform(columnsByGroup, sorted.begin(),
                           [codes = row.codes.data()](int32_t column) { return codes[column]; });
    row.codes.swap(sorted);
  }
}

void StoredMatrix::readScales(int64_t first, std::span<Row> rows) const {
  const StoredTensor &tensor = *tensors[kScales];
  int64_t groups = format.groupCount();
  for (int64_t row = first; row < first + std::ssize(rows); ++row) {
    auto [start, stride] = rulesOf(format.scheme).scalesOf(format, row);
    for (int64_t group = 0; group < groups; ++group) {
      float scale = loadReal(*tensor.type, tensor.bytes, start + group * stride);
      if (!std::isfinite(scale))
        refuse(kScales, fmt::format("is not finite for row {}, group {}; the file is damaged, so "
                                    "download or quantise it again",
                                    row, group));
      rows[row - first].scales[group] = scale;
    }
  }
}

void StoredMatrix::readZeros(int64_t first, std::span<Row> rows) const {
  if (format.hasZeros)
    return rulesOf(format.scheme).readZeros(format, *tensors[kZeros], first, rows);
  for (Row &row : rows)
    std::ranges::fill(row.zeros, codecOf(format.code).usualZero());
}

void StoredMatrix::refuse(size_t tensor, std::string_view fault) const {
  std::string_view role = tensor == kCodes                      ? "codes"
                          : tensor == kScales                   ? "scales"
                          : tensor == kZeros && format.hasZeros ? "zero points"
                                                                : "columns' groups";
  throw BadInput("{}: in the matrix {}, the tensor of {} {}", tensors[tensor]->file.string(),
                 quoteJson(name), role, fault);
}

} // namespace mpk::quant
