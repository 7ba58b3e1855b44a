#include "runtime/quant/Schemes.h"

#include "support/Arithmetic.h"
#include "support/Error.h"

#include <algorithm>

namespace mpk::quant {
namespace {

using enum ElementType;
using Tensors = std::vector<StoredFormat::Tensor>;

/// Transposed codes are read this many columns at a time, which fill a cache line of each row.
constexpr int64_t kTileColumns = 64;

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

/// Rows of codes follow each other, as do their scales.
class RowMajor : public SchemeRules {
public:
  void readCodes(const StoredFormat &format, const StoredTensor &codes, int64_t first,
                 std::span<Row> rows) const override {
    int64_t stride = std::ssize(codes.bytes) / format.rows;
    for (Row &row : rows)
      unpack(&codes.bytes[first++ * stride], bitsOf(format.code), format.depth, row.codes.data());
  }

  Run scalesOf(const StoredFormat &format, int64_t row) const override {
    return {row / format.groupRows * format.groupCount(), 1};
  }
};

class Fp8 : public RowMajor {
public:
  std::string_view name() const override { return "fp8"; }
  bool groupsRows() const override { return true; }

  void check(const StoredFormat &format) const override {
    if (format.hasZeros)
      throw BadInput("the scheme fp8 has no zero points; expected zeros to be false");
  }

  Tensors tensors(const StoredFormat &format, ElementType scaleType) const override {
    return {{U8, {format.rows, format.depth}},
            {scaleType, {divideUp(format.rows, format.groupRows), format.groupCount()}}};
  }

  /// Writers disagree on the rank of one scale for a tensor, or for each row.
  bool isOtherShape(size_t index, const Shape &shape, const Shape &usual) const override {
    return index == 1 && withoutOnes(shape) == withoutOnes(usual);
  }

private:
  static Shape withoutOnes(Shape shape) {
    std::erase(shape, 1);
    return shape;
  }
};

class MatMulNBits : public RowMajor {
public:
  std::string_view name() const override { return "matmul_nbits"; }

  void check(const StoredFormat &format) const override {
    if (format.group * bitsOf(format.code) % 8 != 0)
      throw BadInput("a group of {} {} codes is no whole number of bytes; expected an even group",
                     format.group, toString(format.code));
  }

  Tensors tensors(const StoredFormat &format, ElementType scaleType) const override {
    int64_t bits = bitsOf(format.code);
    int64_t groups = format.groupCount();
    return {{U8, {format.rows, groups, format.group * bits / 8}},
            {scaleType, {format.rows, groups}},
            {U8, {format.rows, divideUp(groups * bits, 8)}}};
  }

  bool isOtherShape(size_t index, const Shape &shape, const Shape &usual) const override {
    return index > 0 && shape == Shape{volumeOf(usual)};
  }

  void readZeros(const StoredFormat &format, const StoredTensor &zeros, int64_t first,
                 std::span<Row> rows) const override {
    int64_t stride = std::ssize(zeros.bytes) / format.rows;
    for (Row &row : rows)
      unpack(&zeros.bytes[first++ * stride], bitsOf(format.code), format.groupCount(),
             row.zeros.data());
  }
};

/// Each group's scales follow each other, and so do its zero points, packed into words.
class Transposed : public SchemeRules {
public:
  Tensors tensors(const StoredFormat &format, ElementType scaleType) const override {
    return {{I32, shapeOfCodes(format)},
            {scaleType, {format.groupCount(), format.rows}},
            {I32, {format.groupCount(), wordsOf(format, format.rows)}}};
  }

  void readZeros(const StoredFormat &format, const StoredTensor &zeros, int64_t first,
                 std::span<Row> rows) const override {
    int64_t bits = bitsOf(format.code);
    uint32_t mask = (1U << bits) - 1;
    uint32_t ones = storesZerosLessOne() ? UINT32_MAX / mask : 0;
    for (int64_t row = first; row < first + std::ssize(rows); ++row) {
      int64_t shift = shiftOf(row, bits);
      std::span<uint8_t> own = rows[row - first].zeros;
      for (int64_t group = 0; group < std::ssize(own); ++group) {
        auto word = load<uint32_t>(zeros.bytes, group * zeros.shape[1] + row * bits / 32);
        own[group] = (word + ones) >> shift & mask;
      }
    }
  }

  Run scalesOf(const StoredFormat &format, int64_t row) const override {
    return {row, format.rows};
  }

protected:
  static int64_t wordsOf(const StoredFormat &format, int64_t codes) {
    return divideUp(codes * bitsOf(format.code), 32);
  }

  virtual Shape shapeOfCodes(const StoredFormat &format) const = 0;
  /// Where a row is, in a word that holds several.
  virtual int64_t shiftOf(int64_t row, int64_t bits) const = 0;
  virtual bool storesZerosLessOne() const { return false; }
};

class GptqV2 : public Transposed {
public:
  std::string_view name() const override { return "gptq_v2"; }
  bool reorders() const override { return true; }

  void readCodes(const StoredFormat &format, const StoredTensor &codes, int64_t first,
                 std::span<Row> rows) const override {
    int64_t bits = bitsOf(format.code);
    uint32_t words[kTileColumns / 4];
    for (int64_t start = 0; start < format.depth; start += kTileColumns) {
      int64_t columns = std::min(kTileColumns, format.depth - start);
      int64_t wordCount = (columns * bits + 31) / 32;
      int64_t place = start * bits / 32 * format.rows + first;
      for (Row &row : rows) {
        for (int64_t word = 0; word < wordCount; ++word)
          words[word] = load<uint32_t>(codes.bytes, place + word * format.rows);
        unpack(reinterpret_cast<const char *>(words), bits, columns, &row.codes[start]);
        ++place;
      }
    }
  }

private:
  Shape shapeOfCodes(const StoredFormat &format) const override {
    return {wordsOf(format, format.depth), format.rows};
  }
  int64_t shiftOf(int64_t row, int64_t bits) const override { return row * bits % 32; }
};

class Gptq : public GptqV2 {
public:
  std::string_view name() const override { return "gptq"; }

private:
  /// GPTQModel subtracts from whole words, so a zero point of 0 borrows from the next, and only
  /// adding to whole words restores both.
  bool storesZerosLessOne() const override { return true; }
};

class Awq final : public Transposed {
public:
  std::string_view name() const override { return "awq"; }

  void readCodes(const StoredFormat & /*format*/, const StoredTensor &tensor, int64_t first,
                 std::span<Row> rows) const override {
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
        int64_t shift = shiftOf(row, 4);
        for (int64_t column = 0; column < columns; ++column)
          codes[column] = words[column] >> shift & 15;
      }
    }
  }

private:
  Shape shapeOfCodes(const StoredFormat &format) const override {
    return {format.depth, wordsOf(format, format.rows)};
  }
  /// A word holds eight rows: the even ones in its low half, and the odd ones above.
  int64_t shiftOf(int64_t row, int64_t /*bits*/) const override {
    return row % 2 * 16 + row % 8 / 2 * 4;
  }
};

template <typename Rules>
const SchemeRules *theOne() {
  static const Rules rules;
  return &rules;
}

} // namespace

std::span<const SchemeRules *const> allSchemes() {
  static const SchemeRules *const schemes[] = {theOne<Gptq>(), theOne<GptqV2>(), theOne<Awq>(),
                                               theOne<Fp8>(), theOne<MatMulNBits>()};
  return schemes;
}

} // namespace mpk::quant
