#include "runtime/quant/StoredMatrix.h"

#include "runtime/support/Error.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fmt/format.h>

namespace mpk::quant {
namespace {

using Scheme = StoredFormat::Scheme;

constexpr size_t kCodes = 0;
constexpr size_t kScales = 1;
constexpr size_t kZeros = 2;

/// Transposed codes are read this many columns at a time, which fill a cache line of each row.
constexpr int64_t kTileColumns = 64;

template <typename T>
T load(std::string_view bytes, int64_t index) {
  T value;
  std::memcpy(&value, &bytes[index * sizeof(T)], sizeof(T));
  return value;
}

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

/// The lowest bits of a byte come first.
void unpack(const char *bytes, int64_t bits, int64_t count, uint8_t *__restrict codes) {
  if (bits == 8) {
    std::memcpy(codes, bytes, count);
    return;
  }
  for (int64_t pair = 0; pair < count / 2; ++pair) {
    auto byte = static_cast<uint8_t>(bytes[pair]);
    codes[2 * pair] = byte & 15;
    codes[2 * pair + 1] = byte >> 4;
  }
  if (count % 2 != 0)
    codes[count - 1] = bytes[count / 2] & 15;
}

/// A word of AWQ holds eight rows: the even ones in its low half, and the odd ones above.
int64_t awqShift(int64_t row) { return row % 2 * 16 + row % 8 / 2 * 4; }

void readGptqCodes(const StoredFormat &format, std::string_view bytes, int64_t first,
                   std::span<Row> rows) {
  int64_t bits = bitsOf(format.code);
  uint32_t words[kTileColumns / 4];
  for (int64_t start = 0; start < format.depth; start += kTileColumns) {
    int64_t columns = std::min(kTileColumns, format.depth - start);
    int64_t wordCount = (columns * bits + 31) / 32;
    int64_t place = start * bits / 32 * format.rows + first;
    for (Row &row : rows) {
      for (int64_t word = 0; word < wordCount; ++word)
        words[word] = load<uint32_t>(bytes, place + word * format.rows);
      unpack(reinterpret_cast<const char *>(words), bits, columns, &row.codes[start]);
      ++place;
    }
  }
}

void readAwqCodes(const StoredTensor &tensor, int64_t first, std::span<Row> rows) {
  int64_t depth = tensor.shape[0];
  int64_t stride = tensor.shape[1];
  uint32_t words[kTileColumns];
  for (int64_t start = 0; start < depth; start += kTileColumns) {
    int64_t columns = std::min(kTileColumns, depth - start);
    for (int64_t row = first; row < first + std::ssize(rows); ++row) {
      if (row == first || row % 8 == 0)
        for (int64_t column = 0; column < columns; ++column)
          words[column] = load<uint32_t>(tensor.bytes, (start + column) * stride + row / 8);
      uint8_t *codes = &rows[row - first].codes[start];
      int64_t shift = awqShift(row);
      for (int64_t column = 0; column < columns; ++column)
        codes[column] = words[column] >> shift & 15;
    }
  }
}

/// E4M3 has no infinities, and one NaN of each sign.
bool holdsFp8Nan(std::span<const uint8_t> codes) {
  uint8_t largest = 0;
  for (uint8_t code : codes)
    largest = std::max<uint8_t>(largest, code & 0x7f);
  return largest == 0x7f;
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
  const StoredTensor &tensor = *tensors[kCodes];
  if (format.scheme == Scheme::Awq) {
    readAwqCodes(tensor, first, rows);
  } else if (format.scheme == Scheme::Gptq || format.scheme == Scheme::GptqV2) {
    readGptqCodes(format, tensor.bytes, first, rows);
  } else {
    int64_t stride = std::ssize(tensor.bytes) / format.rows;
    for (int64_t row = first; row < first + std::ssize(rows); ++row) {
      std::vector<uint8_t> &codes = rows[row - first].codes;
      unpack(&tensor.bytes[row * stride], bitsOf(format.code), format.depth, codes.data());
      if (format.code == Code::Fp8 && holdsFp8Nan(codes))
        refuse(kCodes, fmt::format("has a NaN in row {}; the file is damaged, so download or "
                                   "quantise it again",
                                   row));
    }
  }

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
  bool isTransposed = format.scheme != Scheme::Fp8 && format.scheme != Scheme::MatMulNBits;
  int64_t stride = isTransposed ? format.rows : 1;
  for (int64_t row = first; row < first + std::ssize(rows); ++row) {
    int64_t start = isTransposed ? row : row / format.groupRows * groups;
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
  int64_t bits = bitsOf(format.code);
  if (!format.hasZeros) {
    for (Row &row : rows)
      std::ranges::fill(row.zeros, format.code == Code::Fp8 ? 0 : 1 << (bits - 1));
    return;
  }

  const StoredTensor &tensor = *tensors[kZeros];
  int64_t groups = format.groupCount();
  if (format.scheme == Scheme::MatMulNBits) {
    int64_t stride = std::ssize(tensor.bytes) / format.rows;
    for (int64_t row = first; row < first + std::ssize(rows); ++row)
      unpack(&tensor.bytes[row * stride], bits, groups, rows[row - first].zeros.data());
    return;
  }

  // GPTQ's first format stores each zero point less one. GPTQModel subtracts from whole words, so
  // a zero point of 0 borrows from the next, and only adding to whole words restores both.
  uint32_t mask = (1U << bits) - 1;
  uint32_t ones = format.scheme == Scheme::Gptq ? UINT32_MAX / mask : 0;
  for (int64_t row = first; row < first + std::ssize(rows); ++row) {
    int64_t shift = format.scheme == Scheme::Awq ? awqShift(row) : row * bits % 32;
    uint8_t *zeros = rows[row - first].zeros.data();
    for (int64_t group = 0; group < groups; ++group) {
      auto word = load<uint32_t>(tensor.bytes, group * tensor.shape[1] + row * bits / 32);
      zeros[group] = (word + ones) >> shift & mask;
    }
  }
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
