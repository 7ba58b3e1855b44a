#include "runtime/formats/StoredValues.h"

#include "runtime/formats/Scalar.h"
#include "runtime/formats/Shape.h"
#include "support/Files.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mpk {
namespace {

constexpr int64_t kPieceElements = 4 << 20;

std::string_view pieceOf(const StoredTensor &tensor, int64_t first) {
  return tensor.bytes.substr(first * bytesOf(*tensor.type), kPieceElements * bytesOf(*tensor.type));
}

void release(const StoredTensor &tensor, std::string_view piece) {
  if (tensor.isMapped)
    releaseMappedPages(piece);
}

} // namespace

bool haveEqualValues(const StoredTensor &left, const StoredTensor &right) {
  if (!left.type || !right.type || left.shape != right.shape)
    return false;
  bool convertible = left.type != right.type && isReal(*left.type) && isReal(*right.type);
  bool equal = left.type == right.type || convertible;
  for (int64_t first = 0; equal && first < volumeOf(left.shape); first += kPieceElements) {
    std::string_view leftPiece = pieceOf(left, first);
    std::string_view rightPiece = pieceOf(right, first);
    equal = convertible || leftPiece == rightPiece;
    for (int64_t i = 0; convertible && equal && i < std::ssize(leftPiece) / bytesOf(*left.type);
         ++i)
      equal = loadScalar(*left.type, leftPiece, i) == loadScalar(*right.type, rightPiece, i);
    release(left, leftPiece);
    release(right, rightPiece);
  }
  return equal;
}

bool isAllZeros(const StoredTensor &tensor) {
  return tensor.type && tensor.bytes.find_first_not_of('\0') == std::string_view::npos;
}

std::string digestOf(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

std::string digestOf(const StoredTensor &tensor) {
  std::string bytes = digestOf(tensor.bytes);
  release(tensor, tensor.bytes);
  return digestOf(fmt::format("{} [{}] {}", tensor.type ? toString(*tensor.type) : "",
                              fmt::join(tensor.shape, ","), bytes));
}

} // namespace mpk
