#ifndef MPK_RUNTIME_QUANT_STOREDFORMAT_H
#define MPK_RUNTIME_QUANT_STOREDFORMAT_H

#include "runtime/formats/ElementType.h"
#include "runtime/formats/Shape.h"
#include "support/Json.h"

#include <span>

namespace mpk::quant {

/// The Codec of a quantised matrix. Integers are unsigned, and fp8 is E4M3.
enum class Code { Int4, Int8, Fp8 };

std::string_view toString(Code code);
std::optional<Code> parseCode(std::string_view name);
int64_t bitsOf(Code code);

/// The tasks scale this many columns at once, so a group is a multiple of it, or a whole row.
constexpr int64_t kGroupUnit = 32;

/// How a file holds a quantised matrix, whose element is (code - zero point) * scale.
struct StoredFormat {
  enum class Scheme { Gptq, GptqV2, Awq, Fp8, MatMulNBits };

  Scheme scheme = Scheme::Gptq;
  Code code = Code::Int4;
  /// Outputs and inputs, whichever way round the file has them.
  int64_t rows = 0;
  int64_t depth = 0;
  /// The columns and the rows that share a scale. Those at the edges may be fewer.
  int64_t group = 0;
  int64_t groupRows = 1;
  /// Zero points are stored. Otherwise an integer's is the middle code, and that of fp8 is 0.
  bool hasZeros = false;
  /// A last tensor gives each column's group.
  bool isReordered = false;

  bool operator==(const StoredFormat &) const = default;

  /// Throws BadInput unless the members agree with each other, and the tasks can take the matrix.
  void check() const;

  struct Tensor {
    ElementType type;
    Shape shape;
  };
  /// Throws BadInput unless these are the tensors of such a matrix: its codes, its scales, then
  /// its zero points and its columns' groups if it has them.
  void checkTensors(std::span<const Tensor> tensors) const;
  size_t tensorCount() const { return 2 + hasZeros + isReordered; }
  /// The tensors as they are most often stored. Scales may be bf16, f16 or f32.
  std::vector<Tensor> usualTensors(ElementType scaleType) const;
  /// What is wrong with one of them, as `has shape [2]; expected [3]`.
  std::optional<std::string> faultOf(size_t index, const Tensor &tensor) const;

  /// In one row.
  int64_t groupCount() const { return (depth + group - 1) / group; }
};

/// A JSON object on one line. Reading checks it.
std::string toText(const StoredFormat &format);
StoredFormat readStoredFormat(const JsonValue &json);

} // namespace mpk::quant

#endif
