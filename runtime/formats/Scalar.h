#ifndef MPK_RUNTIME_FORMATS_SCALAR_H
#define MPK_RUNTIME_FORMATS_SCALAR_H

#include "runtime/formats/ElementType.h"

#include <bit>
#include <string>

namespace mpk {

/// One element, whose type is known from elsewhere. A real is held as a double that its type can
/// represent, and an integer as its value, or for u64 its bits.
struct Scalar {
  int64_t integer = 0;

  static Scalar ofReal(double value) { return {std::bit_cast<int64_t>(value)}; }
  double real() const { return std::bit_cast<double>(integer); }
  bool operator==(const Scalar &) const = default;
};

/// Reals round to nearest even. Integers wrap, and a real is first cut toward zero to 64 bits.
Scalar convert(Scalar value, ElementType from, ElementType to);

/// `bytes` need not be aligned.
Scalar loadScalar(ElementType type, std::string_view bytes, int64_t index);
void storeScalar(ElementType type, char *bytes, int64_t index, Scalar value);

/// The shortest text that reads back as the same value.
std::string toString(Scalar value, ElementType type);

} // namespace mpk

#endif
